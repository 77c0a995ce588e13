/** No restore of files on the real server destroys the only copy of anything. */
import { execSync } from "node:child_process"
import * as fs from "node:fs"
import { dirname, join } from "node:path"
import { Backend, History } from "@acp-lifetime/core"
import type { Replies } from "@acp-lifetime/e2e"
import { afterAll, afterEach, beforeAll, expect, it } from "@effect/vitest"
import { Clock, Context, Effect, Fiber } from "effect"
import { vi } from "vitest"
import { startEditor } from "./editor.ts"
import { scriptOn, startHost } from "./host.ts"
import { shellUntil, startWorld, type World } from "./world.ts"

/** With a name of its own, this process takes the server to be on another machine. */
const machine = vi.hoisted(() => ({ name: undefined as string | undefined }))
vi.mock("node:os", async (original) => {
  const os = await original<typeof import("node:os")>()
  return { ...os, hostname: () => machine.name ?? os.hostname() }
})
afterEach(() => void (machine.name = undefined))

let world: World
beforeAll(async () => void (world = await startWorld()))
afterAll(() => world[Symbol.asyncDispose]())

const shell = (command: string) => ({ tool: "shell", input: { command } })
const write = (path: string, content: string) => ({ tool: "write", input: { path, content } })
const commit = "git add . && git -c user.name=a -c user.email=a@example.com commit -qm a"
const ignoredSecret = "echo local.conf > .gitignore; echo secret > local.conf; chmod 600 local.conf"

const savedIn = (reply: string) => /are in `(.*)`\. They are kept for at least 14 days/.exec(reply)![1]!
const modeOf = (path: string) => fs.statSync(path).mode & 0o777
/** The files that a reply lists under the heading that has these words. */
const listed = (reply: string, heading: string) =>
  new RegExp(`${heading}.*\\n\\n((?:- .*\\n?)+)`).exec(reply)?.[1]?.match(/(?<=^- `).*(?=`)/gm) ?? []

/** A new repository, in which `setUp` has run. */
const repository = (setUp: string) => {
  const cwd = fs.mkdtempSync(join(world.sandbox.root, "repository-"))
  const run = (command: string) => execSync(command, { cwd, encoding: "utf8" })
  run(`git init -q; ${setUp}`)
  const read = (path: string) => (fs.existsSync(join(cwd, path)) ? fs.readFileSync(join(cwd, path), "utf8") : undefined)
  return { cwd, run, read }
}

const start = Effect.fnUntraced(function* (setUp: string) {
  const project = repository(setUp)
  const editor = yield* startEditor(world)
  const { client } = editor
  const id = yield* client.newSession({ cwd: project.cwd })
  const type = Effect.fnUntraced(function* (line: string) {
    const from = client.text(id).length
    yield* client.prompt(id, line)
    return client.text(id).slice(from)
  })
  return {
    ...editor,
    ...project,
    id,
    type,
    say: (...steps: ReadonlyArray<unknown>) => editor.turn(id, [...steps, "Done"] as Replies),
  }
})

it.live("an ignored file that a turn un-ignores or renames stays, through an undo and a redo", () =>
  Effect.gen(function* () {
    const { cwd, read, run, say, type } = yield* start(
      `${ignoredSecret}; printf '.env\\n*.key\\n' >> .gitignore; echo key > .env; echo old > a.key; seq 9 > old.txt`,
    )
    yield* say(
      shell("echo node_modules > .gitignore; mv .env env.bak; sed -i s/old/new/ a.key; echo new > new.txt"),
      shell("mv old.txt renamed.txt; echo 10 >> renamed.txt"),
    )
    const reply = yield* type("/undo --files")
    expect(["local.conf", "env.bak", "a.key"].map(read)).toEqual(["secret\n", "key\n", "new\n"])
    expect(modeOf(join(cwd, "local.conf"))).toBe(0o600)
    expect(listed(reply, "older than")).toEqual(["a.key", "env.bak", "local.conf"])
    expect(listed(reply, "Restored:")).toEqual([".gitignore", "old.txt"])
    expect(listed(reply, "Deleted:")).toEqual(["new.txt", "renamed.txt"])

    run("echo mine | tee local.conf env.bak")
    expect(listed(yield* type("/redo"), "Restored:")).toEqual([".gitignore", "new.txt", "renamed.txt"])
    expect(["local.conf", "env.bak", "a.key"].map(read)).toEqual(["mine\n", "mine\n", "new\n"])
  }),
)

it.live("what other sessions write while our shell runs stays, and a fork's copied steps are not theirs", () =>
  Effect.gen(function* () {
    const { client, cwd, id, read, run, say, turn, type } = yield* start("echo 'go*' > .gitignore; echo old > gone.txt")
    const waitFor = (name: string) => Effect.promise(() => vi.waitUntil(() => read(name) !== undefined, 30_000))
    const ours = yield* Effect.forkChild(say(shell(`echo ours > a.txt; ${shellUntil("go1").input.command}`)))
    yield* waitFor("a.txt")
    const [second, third] = [yield* client.newSession({ cwd }), yield* client.newSession({ cwd })]
    yield* turn(second, [write("b.txt", "tool"), shell("for n in c; do echo shell > $n.txt; done"), "Done"])
    const unfinished = shell(`for n in d; do echo running > $n.txt; done; ${shellUntil("go2").input.command}`)
    const theirs = yield* Effect.forkChild(turn(third, [unfinished, "Done"]))
    yield* waitFor("d.txt")
    run("touch go1")
    yield* Fiber.join(ours)
    yield* client.request("session/fork", { sessionId: id, cwd })

    const reply = yield* type("/undo --files")
    run("touch go2")
    yield* Fiber.join(theirs)
    expect(["a.txt", "b.txt", "c.txt", "d.txt"].map(read)).toEqual([undefined, "tool", "shell\n", "running\n"])
    expect(listed(reply, "another session")).toEqual(["b.txt", "c.txt", "d.txt"])

    yield* turn(second, [write("b.txt", "later"), "Done"])
    yield* type("/redo")
    expect(["a.txt", "b.txt"].map(read)).toEqual(["ours\n", "later"])
  }),
)

it.live("links, modes and filtered files are taken back, and a private file stays private", () =>
  Effect.gen(function* () {
    const { cwd, read, run, say, type } = yield* start(
      "echo one > a.txt; chmod 600 a.txt; echo x | tee run.sh; ln -s a.txt moved; echo 'id.txt ident' > .gitattributes",
    )
    const links = "ln -s a.txt link; ln -s nowhere dangling; ln -s .. folder; ln -sf run.sh moved"
    yield* say(shell(`echo two > a.txt; ${links}; chmod +x run.sh; echo '$Id: 1 $' > id.txt`))

    const reply = yield* type("/undo --files")
    expect(listed(reply, "Restored:")).toEqual(["a.txt", "moved", "run.sh"])
    expect(listed(reply, "Deleted:")).toEqual(["dangling", "folder", "id.txt", "link"])
    expect([read("a.txt"), run("readlink moved")]).toEqual(["one\n", "a.txt\n"])
    expect([modeOf(join(cwd, "a.txt")), modeOf(join(cwd, "run.sh")) & 0o111]).toEqual([0o600, 0])
    expect(fs.readlinkSync(join(savedIn(reply), "dangling"))).toBe("nowhere")

    expect(yield* type("/redo")).toMatch(/^Put back/)
    expect([read("link"), modeOf(join(cwd, "run.sh")) & 0o100]).toEqual(["two\n", 0o100])
  }),
)

it.live("a folder that is in a file's way is not emptied, and a restore that fails half way is taken back", () =>
  Effect.gen(function* () {
    const { read, run, say, type } = yield* start("echo one | tee a.txt thing")
    yield* say(shell("echo two > a.txt; echo new > b.txt; rm thing; mkdir thing; echo inner > thing/in"))
    run("echo mine > thing/mine")
    expect(listed(yield* type("/undo --files"), "Nothing was undone")).toEqual(["thing"])
    run("rm thing/mine")
    expect(yield* type("/undo --files")).toMatch(
      /^Could not undo.*a folder back into a file. The files are as they were/,
    )
    expect(["a.txt", "b.txt", "thing/in"].map(read)).toEqual(["two\n", "new\n", "inner\n"])
  }),
)

it.live("a submodule's files get their true cause, and a new nested repository keeps its history", () =>
  Effect.gen(function* () {
    const library = repository(`echo one > f.txt; ${commit}`)
    const { read, run, say, type } = yield* start(
      `git -c protocol.file.allow=always submodule -q add ${library.cwd} sub`,
    )
    yield* say(
      write("sub/f.txt", "two"),
      shell(`(cd sub; ${commit}); git init -q nested; cd nested; echo x > x; ${commit}`),
    )
    const reply = yield* type("/undo --files")
    expect(listed(reply, "what is in a submodule")).toEqual(["nested", "sub", "sub/f.txt"])
    expect(reply).not.toMatch(/Restored:|Deleted:|very large/)
    expect(yield* type("/redo")).toMatch(/^Put back/)
    expect([read("sub/f.txt"), run("git -C nested log --format=%s")]).toEqual(["two", "a\n"])

    yield* say(shell("echo three > sub/f.txt"))
    expect(yield* type("/undo --files")).toMatch(/If a command changed files .* in a submodule/)
  }),
)

it.live("the reply names every file, and private copies outlast the undo by the stated time", () =>
  Effect.gen(function* () {
    const { read, run, say, services, type, id } = yield* start("echo one > a.txt")
    yield* say(shell("echo two > a.txt; for n in $(seq 40); do echo $n > $n.txt; done"))
    const reply = yield* type("/undo --files")
    const saved = savedIn(reply)
    expect(listed(reply, "Deleted:")).toHaveLength(40)
    expect([dirname(saved), saved, join(saved, "a.txt")].map(modeOf)).toEqual([0o700, 0o700, 0o600])
    expect(fs.readFileSync(join(savedIn(yield* type("/redo")), "a.txt"), "utf8")).toBe("one\n")
    const pending = savedIn(yield* type("/undo --files"))

    // Old copies are deleted when files are next restored, which a rollback in another session does here.
    const other = yield* start("true")
    const clock = yield* Clock.Clock
    const history = Context.get(services, History.History)
    const restoreAfter = Effect.fnUntraced(function* (days: number) {
      yield* other.say(write("b.txt", "new"))
      const later: Clock.Clock = Object.create(clock, {
        currentTimeMillis: { value: Effect.sync(() => Date.now() + days * 86_400_000) },
      })
      yield* Effect.provideService(history.rollback(other.id, { last: 1 }, { restoreFiles: true }), Clock.Clock, later)
      return fs.existsSync(join(pending, "a.txt"))
    })
    expect([yield* restoreAfter(0), yield* restoreAfter(100)]).toEqual([true, true])
    yield* say(write("a.txt", "three"))
    expect([yield* restoreAfter(100), yield* restoreAfter(113), yield* restoreAfter(115)]).toEqual([true, true, false])

    run("echo mine > a.txt")
    const refused = yield* Effect.flip(history.rollback(id, { last: 1 }, { restoreFiles: true }))
    expect(refused).toMatchObject({ _tag: "FilesEdited", paths: [expect.stringMatching(/a\.txt$/)] })
    expect([refused.message, read("a.txt")]).toEqual([expect.stringContaining("a.txt"), "mine\n"])
  }),
)

it.live(
  "a rollback has the same guard, also when it fails half way, and changes nothing if it cannot save copies",
  () =>
    Effect.gen(function* () {
      const { cwd, read } = repository(ignoredSecret)
      let failsToCommit = true
      const host = yield* startHost(world, ({ url }) => failsToCommit && url.endsWith("/revert/commit"))
      const { marker } = scriptOn(world, [shell("echo node_modules > .gitignore"), "Done"])
      const session = yield* host.create(marker, cwd)
      yield* session.say("apple")
      const rollback = host.history.rollback(session.id, { last: 1 }, { restoreFiles: true })
      const unchanged = ["node_modules\n", "secret\n"]

      const state = process.env.ACP_LIFETIME_STATE_DIR
      process.env.ACP_LIFETIME_STATE_DIR = join(cwd, "local.conf")
      const { message } = yield* Effect.flip(rollback)
      process.env.ACP_LIFETIME_STATE_DIR = state
      expect([message, ...[".gitignore", "local.conf"].map(read)]).toEqual([
        expect.stringContaining("Could not save"),
        ...unchanged,
      ])

      yield* Effect.flip(rollback)
      expect([".gitignore", "local.conf"].map(read)).toEqual(unchanged)

      failsToCommit = false
      const { files } = yield* rollback
      expect([".gitignore", "local.conf"].map(read)).toEqual(["local.conf\n", "secret\n"])
      expect(files).toMatchObject({
        changed: [{ path: join(cwd, ".gitignore") }],
        notRestored: [join(cwd, "local.conf")],
      })
      expect(fs.readFileSync(join(files!.saved!.directory, ".gitignore"), "utf8")).toBe("node_modules\n")
    }),
)

it.live(
  "with a server on another machine, copies are fetched, and a restore that would need files put back is refused",
  () =>
    Effect.gen(function* () {
      machine.name = "another-machine"
      const { read, say, type } = yield* start(`${ignoredSecret}; echo one > a.txt`)
      yield* say(shell("echo two > a.txt; ln -s a.txt link; ln -s nowhere dangling"))
      const reply = yield* type("/undo --files")
      expect([read("a.txt"), listed(reply, "Deleted:")]).toEqual(["one\n", ["dangling", "link"]])
      expect(fs.readFileSync(join(savedIn(reply), "a.txt"), "utf8")).toBe("two\n")
      expect([yield* type("/redo"), read("link")]).toEqual([expect.stringMatching(/^Put back/), "two\n"])

      yield* say(shell(`git init -q nested; cd nested; echo x > x; ${commit}`))
      expect(yield* type("/undo --files")).toMatch(/^Could not undo.*"nested".*another machine/)
      yield* say(shell("echo node_modules > .gitignore; echo more >> local.conf"))
      expect(yield* type("/undo --files")).toMatch(/^Could not undo.*"local.conf".*another machine/)
      expect(["nested/x", "local.conf"].map(read)).toEqual(["x\n", "secret\nmore\n"])
    }),
)

it.live("version 1 of a folder of copies is still read, and a folder that cannot be read is never deleted", () =>
  Effect.gen(function* () {
    const { id, say, type } = yield* start("true")
    const manifest = fs.readFileSync(join(import.meta.dirname, "fixtures", "saved-copies-1.json"), "utf8")
    const folders = [manifest, manifest.replace('"version": 1', '"version": 2')].map((text, index) => {
      const folder = join(process.env.ACP_LIFETIME_STATE_DIR!, "undo", id, `2020-${index}`)
      fs.mkdirSync(folder, { recursive: true })
      fs.writeFileSync(join(folder, "saved.json"), text)
      return folder
    })
    yield* say(write("a.txt", "new"))
    yield* type("/undo --files")
    expect(folders.map((folder) => fs.existsSync(folder))).toEqual([false, true])
  }),
)

it.live("the backend tells loops and goals for how long an undo can be taken back", () =>
  Effect.gen(function* () {
    const { id, say, services, type } = yield* start("true")
    const { activity } = Context.get(services, Backend.BackendHistory)
    const seen = []
    for (const step of [say(write("a.txt", "new")), type("/undo --files"), type("/redo"), type("/undo"), say()]) {
      yield* step
      seen.push((yield* activity(id)).canRedo ?? false)
    }
    expect(seen).toEqual([false, true, false, true, false])
  }),
)
