/** `/undo` and `/redo` from an ACP client to the real server, in a git repository. */
import { execFileSync } from "node:child_process"
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { Latch, type Replies } from "@acp-lifetime/e2e"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { afterAll, beforeAll, expect, it } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { startEditor } from "./editor.ts"
import { scriptOn } from "./host.ts"
import { startWorld, type World } from "./world.ts"

let world: World
/** A subdirectory of the repository, since the server names files from the repository's root. */
let cwd: string
beforeAll(async () => {
  world = await startWorld()
  const repository = join(world.sandbox.root, "repository")
  cwd = join(repository, "app")
  mkdirSync(cwd, { recursive: true })
  writeFileSync(join(repository, ".gitignore"), "*.log\n")
  execFileSync("git", ["init", "--quiet"], { cwd: repository })
})
afterAll(() => world[Symbol.asyncDispose]())

const save = (path: string, text: string) => writeFileSync(join(cwd, path), text)
const read = (path: string) => (existsSync(join(cwd, path)) ? readFileSync(join(cwd, path), "utf8") : undefined)
const write = (path: string, content: string) => ({ tool: "write", input: { path, content } })
const shell = (command: string) => ({ tool: "shell", input: { command } })

/** An editor with a session open, which is a new one unless `sessionId` is given. */
const start = Effect.fnUntraced(function* ({
  sessionId,
  directory = cwd,
}: { sessionId?: string; directory?: string } = {}) {
  const editor = yield* startEditor(world, { capabilities: { session: { cursors: {} } } })
  const { client } = editor
  if (sessionId) yield* client.loadSession(sessionId, { cwd: directory })
  const id = sessionId ?? (yield* client.newSession({ cwd: directory }))
  return {
    ...editor,
    id,
    say: (text: string, replies: Replies = ["Done"]) => editor.turn(id, replies, text),
    /** Sends a command, and returns its reply. */
    type: (line: string) =>
      Effect.suspend(() => {
        const from = client.text(id).length
        return Effect.map(client.prompt(id, line), () => client.text(id).slice(from))
      }),
    /** The user's earlier messages that the model is sent with a new one. */
    known: (session = id) =>
      Effect.map(editor.turn(session, ["Done"]), ({ sent }) =>
        sent(0).flatMap((line) => /^user: (\w+)/.exec(line)?.[1] ?? []),
      ),
  }
})

it.live("an undo with files names them, stays out of a load and a fork, and is redone after a restart", () =>
  Effect.gen(function* () {
    save("kept.txt", "old\r\n")
    save("removed.txt", "old")
    const first = yield* start()
    yield* first.say("apple", [["Done", { usage: { input: 100, output: 0 } }]])
    const edits = [write("kept.txt", "new\r\n"), write("new é.txt", "new"), write("debug.log", "new")]
    yield* first.say("banana", [edits, shell("rm removed.txt; printf '\\0\\1' > data.bin"), "Done"])
    save("mine.txt", "mine")
    const files = () => ["kept.txt", "removed.txt", "new é.txt", "data.bin", "debug.log", "mine.txt"].map(read)
    const after = files()

    const reply = yield* first.type("/undo --files")
    expect(reply).toMatch(
      /- banana.*Restored:\n\n- `kept.txt`\n- `removed.txt`\n\nDeleted:\n\n- `data.bin`\n- `new é.txt`\n/s,
    )
    expect(reply).toMatch(/Not restored.*:\n\n- `debug.log`\n/)
    expect(files()).toEqual(["old\r\n", "old", undefined, undefined, "new", "mine"])
    yield* first.client.waitForUpdate(
      first.id,
      "usage_update",
      () => first.client.updates(first.id, "usage_update").at(-1)?.used === 100,
    )
    yield* first.quit

    const { client, id, known, type } = yield* start({ sessionId: first.id })
    expect(JSON.stringify(client.updates(id))).toMatch(/^(?!.*banana).*apple/)
    const fork = yield* client.request<Acp.ForkSessionResponse>("session/fork", { sessionId: id, cwd })
    expect(yield* known(fork.sessionId)).toEqual(["apple"])

    expect(yield* type("/redo")).toMatch(/- banana.*Restored:.*`new é.txt`.*Deleted:\n\n- `removed.txt`\n\nCopies/s)
    expect(files()).toEqual(after)
    expect(yield* known()).toEqual(["apple", "banana"])
  }),
)

it.live("an edit that the user made after, between or during the turns is never overwritten", () =>
  Effect.gen(function* () {
    const { client, id, known, say, type } = yield* start()
    const names = ["after.txt", "between.txt", "during.txt", "later.bin", "line-ends.txt"]
    const edits = [write("after.txt", "1"), write("between.txt", "1"), write("line-ends.txt", "1\n")]
    // Git stores the last file with LF, so its version is not the hash of its bytes.
    save(".gitattributes", "safe.txt text eol=crlf\n")
    yield* say("apple", [[...edits, write("safe.txt", "1\r\n")], "Done"])
    save("between.txt", "mine")
    const hold = new Latch()
    const edit = { tool: "edit", input: { path: "between.txt", oldString: "mine", newString: "mine, changed" } }
    const running = yield* Effect.forkChild(
      say("banana", [["Working", { hold }, edit], shell("printf '\\0' > later.bin"), "Done"]),
    )
    // The server copies the files while the request is on its way, and shows no text before it has.
    yield* client.waitForText(id, "Working")
    save("during.txt", "mine")
    hold.open()
    yield* Fiber.join(running)
    save("after.txt", "mine")
    save("later.bin", "\0mine")
    save("line-ends.txt", "1\r\n")

    const reply = yield* type("/undo 2 --files")
    expect(reply).toMatch(/^Nothing was undone/)
    expect(reply.match(/(?<=^- `).*(?=`)/gm)?.toSorted()).toEqual(names)
    expect([...names, "safe.txt"].map(read)).toEqual(["mine", "mine, changed", "mine", "\0mine", "1\r\n", "1\r\n"])
    expect(yield* known()).toEqual(["apple", "banana"])
  }),
)

it.live("undos stack, and neither a redo nor a further undo overwrites an edit made meanwhile", () =>
  Effect.gen(function* () {
    const { known, say, type } = yield* start()
    for (const text of ["apple", "banana", "cherry"]) yield* say(text, [write("stack.txt", text), "Done"])
    const steps = [
      ["/undo", "cherry"],
      ["/undo --files", "apple"],
      ["/undo --files", undefined],
      ["/redo", "apple"],
      ["/redo", "cherry"],
      ["/redo", "cherry"],
      ["/undo --files", "banana"],
    ] as const
    for (const [line, text] of steps) {
      expect(yield* type(line)).toMatch(/^(Undid|Put back)/)
      expect(read("stack.txt"), line).toBe(text)
    }

    save("stack.txt", "mine")
    expect(yield* type("/redo")).toMatch(/^Nothing was redone.*`stack.txt`/s)
    expect(yield* type("/undo --files")).toMatch(/^Nothing was undone.*`stack.txt`/s)
    expect(yield* type("/undo")).toContain("can no longer be taken back")
    expect(yield* type("/redo")).toContain("- banana")
    expect(yield* type("/redo")).toContain("nothing to redo")
    expect([read("stack.txt"), yield* known()]).toEqual(["mine", ["apple", "banana"]])
  }),
)

it.live("a prompt with context, a command and a rewind each make an undo final, and leave its files restored", () =>
  Effect.gen(function* () {
    const { client, id, known, say, type } = yield* start()
    const undone = Effect.andThen(say("undone", [write("final.txt", "new"), "Done"]), type("/undo --files"))
    const expectFinal = Effect.map(type("/redo"), (reply) => {
      expect([reply, read("final.txt")]).toEqual([expect.stringContaining("nothing to redo"), undefined])
    })

    yield* undone
    const script = scriptOn(world, ["Done"])
    const context = { type: "text" as const, text: "context", annotations: { audience: ["assistant" as const] } }
    yield* client.prompt(id, [context, { type: "text", text: `apple ${script.marker}` }])
    expect(script.sent(0)).toEqual(["user: context", "user: apple"])
    yield* expectFinal

    yield* undone
    const goal = yield* say("/goal win", () => JSON.stringify({ verdict: "done", reason: "It is." }))
    expect(goal.requests.length).toBeGreaterThan(0)
    yield* expectFinal

    const { cursorId } = client.updates(id, "cursor_update").at(-1)!
    yield* undone
    expect(yield* client.request("_session/rewind", { sessionId: id, cursorId })).toEqual({ rewound: true })
    yield* expectFinal
    expect(yield* known()).toEqual(["context", "apple"])
  }),
)

it.live("outside git the turn is undone, the reply says that files are not, and another process hears of it", () =>
  Effect.gen(function* () {
    const directory = world.sandbox.project
    const { id, known, say, type } = yield* start({ directory })
    yield* say("apple")
    yield* say("banana", [write("plain.txt", "new"), "Done"])
    const other = yield* start({ sessionId: id, directory })
    expect(yield* type("/undo --files")).toMatch(/Files could not be restored\..*git repository.*- `plain.txt`/s)
    yield* other.client.waitForUpdate(id, "cursor_update", ({ capabilities }) => capabilities === null)
    yield* other.quit
    expect([existsSync(join(directory, "plain.txt")), yield* known()]).toEqual([true, ["apple"]])
  }),
)
