/** What an editor is shown is so, in the corners where OpenCode itself says nothing or something else. */
import { mkdirSync, readFileSync, symlinkSync } from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"
import { pathToFileURL } from "node:url"
import { opencodeVersion } from "@acp-lifetime/e2e"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { startEditor } from "./editor.ts"
import { scriptOn } from "./host.ts"
import { startWorld, type World } from "./world.ts"

let world: World
beforeAll(async () => {
  world = await startWorld(opencodeVersion, {
    permissions: [
      { action: "external_directory", resource: "*", effect: "deny" },
      { action: "external_directory", resource: "*/home/*", effect: "allow" },
    ],
  })
})
afterAll(() => world[Symbol.asyncDispose]())

const api = (method: string, path: string, body?: object) => Effect.promise(() => world.server.api(method, path, body))

const start = Effect.fnUntraced(function* (options?: Parameters<typeof startEditor>[1], cwd = world.sandbox.project) {
  const editor = yield* startEditor(world, options)
  return { ...editor, id: yield* editor.client.newSession({ cwd }) }
})

describe("a zip file", () => {
  const zip = Buffer.from("PK\x03\x04\x14\0\0\0\x08\0\xff\xfe", "latin1")

  it.live.each(["", "/say "])("that is embedded in %j is named to the model, and the user is told", (command) =>
    Effect.gen(function* () {
      const { client, id } = yield* start()
      const script = scriptOn(world, ["Fine."])
      const resource = { uri: "file:///elsewhere/all.zip", mimeType: "application/zip", blob: zip.toString("base64") }
      yield* client.prompt(id, [
        { type: "text", text: command + script.marker },
        { type: "resource", resource },
      ])
      expect(script.sent(0).join("\n")).toContain("attached /elsewhere/all.zip (application/zip)")
      expect(client.text(id)).toMatch(/^The model cannot read all\.zip.*Fine\.$/s)
    }),
  )

  it.live("that is linked reaches the model as its path, while a linked text is still read", () =>
    Effect.gen(function* () {
      const { client, id } = yield* start()
      const script = scriptOn(world, ["Fine."])
      const link = async (name: string, content: string | Buffer) =>
        ({ type: "resource_link", name, uri: pathToFileURL(await world.sandbox.write(name, content)).href }) as const
      const links = yield* Effect.promise(() =>
        Promise.all([link("all.zip", zip), link("long.txt", `x${"é".repeat(3000)}`)]),
      )
      yield* client.prompt(id, [{ type: "text", text: script.marker }, ...links])
      expect(script.sent(0).join("\n")).toMatch(/\[all\.zip\]\(file:.*\/all\.zip\).*xééé/s)
      expect(client.text(id)).toBe("Fine.")
    }),
  )
})

it.live("a model or mode that is no longer offered is still among the options", () =>
  Effect.gen(function* () {
    const { client, id } = yield* start()
    yield* api("POST", `/api/session/${id}/model`, { model: { providerID: "fake", id: "gone" } })
    yield* api("POST", `/api/session/${id}/agent`, { agent: "general" })
    const { configOptions } = yield* client.loadSession(id, { cwd: world.sandbox.project })
    const holding = (value: string) => ({
      currentValue: value,
      options: expect.arrayContaining([expect.objectContaining({ value })]),
    })
    expect(configOptions).toMatchObject([holding("fake/gone"), holding("general")])
  }),
)

it.live(
  "a load shows a shell command that the user ran in another client, before and after the model has read it",
  () =>
    Effect.gen(function* () {
      const { id, turn } = yield* start()
      const command = `echo "a > b & c"\necho '</shell>'; exit 3`
      yield* api("POST", `/api/session/${id}/shell`, { command })
      const inbox = () => world.server.api("GET", `/api/session/${id}/inbox`).then(JSON.stringify)
      yield* Effect.promise(() => expect.poll(inbox).toContain("executed by the user"))
      for (const isRead of [false, true]) {
        if (isRead) yield* turn(id, ["Seen."])
        const { client: later, quit } = yield* startEditor(world)
        yield* later.loadSession(id, { cwd: world.sandbox.project })
        expect(later.updates(id, "tool_call")).toMatchObject([{ title: command, kind: "execute" }])
        expect(later.updates(id, "user_message_chunk")).toHaveLength(isRead ? 1 : 0)
        const texts = ["a > b & c\n</shell>\n", "Exited with code 3"]
        expect(later.updates(id, "tool_call_update")).toMatchObject([
          { content: texts.map((text) => ({ content: { text } })) },
        ])
        yield* quit
      }
    }),
)

it.live("a tool's ~ is the home folder", () =>
  Effect.gen(function* () {
    const { client, id, turn } = yield* start()
    yield* Effect.promise(() => world.sandbox.write(join(world.sandbox.home, "notes.txt"), "at home"))
    const script = yield* turn(id, [{ tool: "read", input: { path: "~/notes.txt" } }, "Done."])
    expect(script.sent(1).at(-1)).toContain("at home")
    // The agent runs in this process, whose home is not the sandbox's.
    expect(client.updates(id, "tool_call_update").at(-1)?.locations).toEqual([{ path: join(homedir(), "notes.txt") }])
  }),
)

/** A new directory, and a symbolic link to it. */
const twoSpellings = (name: string): readonly [string, string] => {
  const [real, link] = [join(world.sandbox.root, name), join(world.sandbox.root, `${name}-link`)]
  mkdirSync(real)
  symlinkSync(real, link)
  return [real, link]
}

describe("a directory with two spellings", () => {
  it.live("has its sessions listed and loaded under either, whichever they were made under", () =>
    Effect.gen(function* () {
      const [real, link] = twoSpellings("both")
      const { client, id } = yield* start({}, real)
      const ids = [yield* client.newSession({ cwd: link }), id]
      for (const cwd of [real, link]) {
        const later = (yield* startEditor(world)).client
        expect(yield* later.request("session/list", { cwd })).toMatchObject({
          sessions: ids.map((sessionId) => ({ sessionId, cwd })),
        })
        for (const each of ids) yield* later.loadSession(each, { cwd })
      }
      expect((yield* Effect.flip(client.loadSession(id, { cwd: world.sandbox.project }))).message).toContain(
        "does not belong",
      )
    }),
  )

  it.live("is allowed under both as a further directory", () =>
    Effect.gen(function* () {
      const [real, link] = twoSpellings("further")
      yield* Effect.promise(() => world.sandbox.write(join(real, "a.txt"), "beyond"))
      const { client, turn } = yield* startEditor(world)
      const id = yield* client.newSession({ cwd: world.sandbox.project, additionalDirectories: [link] })
      const script = yield* turn(id, [{ tool: "read", input: { path: join(real, "a.txt") } }, "Done."])
      expect(script.sent(1).at(-1)).toContain("beyond")
    }),
  )
})

it.live("a session that the model moves shows each file where it was written, and gets its new commands", () =>
  Effect.gen(function* () {
    const [[from], [to]] = [twoSpellings("from"), twoSpellings("to")]
    yield* Effect.promise(() =>
      world.sandbox.write(join(to, "opencode.json"), JSON.stringify({ commands: { there: { template: "x" } } })),
    )
    const { client, id, turn } = yield* start({}, from)
    const write = (path: string) => ({ tool: "write", input: { path, content: "text" } })
    const move = {
      tool: "execute",
      input: { code: `return await tools.opencode.session_move({ directory: ${JSON.stringify(to)} })` },
    }
    yield* turn(id, [write("before.txt"), move, write("after.txt"), "Done."])
    const paths = [join(from, "before.txt"), join(to, "after.txt")]
    expect(paths.map((path) => readFileSync(path, "utf8"))).toEqual(["text", "text"])
    yield* client.waitForUpdate(id, "available_commands_update", ({ availableCommands }) =>
      availableCommands.some(({ name }) => name === "there"),
    )

    const later = (yield* startEditor(world)).client
    yield* later.loadSession(id, { cwd: to })
    for (const each of [client, later]) {
      const done = each.updates(id, "tool_call_update").filter(({ status }) => status === "completed")
      expect(done.flatMap(({ locations }) => locations?.map(({ path }) => path) ?? [])).toEqual(paths)
    }
  }),
)

describe("a reply that the content filter stops", () => {
  const filtered = ["No", { finish: "content_filter" }] as const

  it.live("is a refusal, and its prompt is left out of the next", () =>
    Effect.gen(function* () {
      const { id, turn } = yield* start()
      expect((yield* turn(id, [filtered], "apple")).answer.stopReason).toBe("refusal")
      expect((yield* turn(id, ["Yes."], "banana")).sent(0)).toEqual(["user: banana"])
    }),
  )

  it.live("is no refusal once a tool has run, since the model must remember that", () =>
    Effect.gen(function* () {
      const { client, id, turn } = yield* start()
      const { answer } = yield* turn(id, [{ tool: "shell", input: { command: "true" } }, filtered], "apple")
      expect([answer.stopReason, client.text(id)]).toEqual(["end_turn", expect.stringContaining("content filter")])
      expect((yield* turn(id, ["Yes."], "banana")).sent(0)).toContain("user: apple")
    }),
  )
})

it.live("a rollback by another agent, or by a client of OpenCode's, takes our cursors away", () =>
  Effect.gen(function* () {
    const options = { capabilities: { session: { cursors: {} } }, background: true }
    const { client, id, turn } = yield* start(options)
    for (const text of ["apple", "banana", "cherry"]) yield* turn(id, ["Fine."], text)
    const [banana, cherry] = client.updates(id, "cursor_update").map(({ cursorId }) => cursorId)
    const removed = (from: typeof client, wanted: string | undefined) =>
      from.waitForUpdate(
        id,
        "cursor_update",
        ({ cursorId, capabilities }) => cursorId === wanted && capabilities === null,
      )

    const other = (yield* startEditor(world, options)).client
    yield* other.loadSession(id, { cwd: world.sandbox.project })
    yield* other.request("_session/rewind", { sessionId: id, cursorId: cherry })
    yield* removed(client, cherry)

    const { data } = (yield* api("GET", `/api/session/${id}/message?type=user`)) as { data: Array<{ id: string }> }
    yield* api("POST", `/api/session/${id}/revert/stage`, { messageID: data[0]!.id, files: false })
    yield* api("POST", `/api/session/${id}/prompt`, { text: scriptOn(world, ["Fine."]).marker })
    for (const each of [client, other]) yield* removed(each, banana)
    expect(client.updates(id, "cursor_update").filter(({ capabilities }) => capabilities === null)).toHaveLength(2)
  }),
)

it.live("/undo names a command as it was typed, though it sent the model no message of the user's", () =>
  Effect.gen(function* () {
    const { client, id, turn } = yield* start()
    yield* turn(id, () => JSON.stringify({ verdict: "done", reason: "It is." }), "/goal win")
    yield* client.prompt(id, "/undo")
    expect(client.text(id)).toContain("- /goal win")
  }),
)
