/** A wrapped agent's requests for files, when an editor has stopped answering. */
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { PassThrough, Readable, Writable } from "node:stream"
import { AcpAgent } from "@acp-lifetime/acp"
import { Editor, Latch, overStreams } from "@acp-lifetime/e2e"
import { ndJsonStream } from "@agentclientprotocol/sdk/unstable"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { scenario, wait, type World } from "./support.ts"

/** An editor that writes to the disk, and answers a read with its name. `hold` keeps a method unanswered. */
const connect = Effect.fnUntraced(function* (name: string, cwd: string) {
  const [input, output] = [new PassThrough(), new PassThrough()]
  yield* Effect.forkScoped(AcpAgent.serve(ndJsonStream(Writable.toWeb(output), Readable.toWeb(input))))
  const editor = new Editor(overStreams(input, output, cwd))
  const held = new Map<string, Latch>()
  editor.handle("fs/read_text_file", async () => (await held.get("read")?.wait(), { content: name }))
  editor.handle("fs/write_text_file", async ({ path, content }: { path: string; content: string }) => {
    await held.get("write")?.wait()
    writeFileSync(path, content)
    return {}
  })
  yield* wait(editor.initialize({ fs: { readTextFile: true, writeTextFile: true } }))
  return Object.assign(editor, {
    hold: (method: "read" | "write") => held.set(method, new Latch()).get(method)!,
    writes: () => editor.frames.filter(({ method }) => method === "fs/write_text_file").length,
  })
})

/** Two editors have one session open, and a prompt is running. The second is asked first. */
const begin = Effect.fnUntraced(function* (world: World) {
  const cwd = mkdtempSync(join(tmpdir(), "acp-lifetime-"))
  yield* Effect.addFinalizer(() => Effect.sync(() => rmSync(cwd, { recursive: true })))
  const path = join(cwd, "a.txt")
  writeFileSync(path, "disk")
  const first = yield* connect("first", cwd)
  const { sessionId } = yield* wait(first.newSession())
  const second = yield* connect("second", cwd)
  yield* wait(second.loadSession(sessionId))
  void first.prompt(sessionId, "Go")
  const prompt = yield* world.nextPrompt
  yield* Effect.addFinalizer(() => Effect.sync(() => prompt.end()))
  return {
    first,
    second,
    sessionId,
    read: () =>
      prompt.run.request("fs/read_text_file", { sessionId, path }).then(({ result }) => Object(result).content),
    write: (content: string) => prompt.run.request("fs/write_text_file", { sessionId, path, content }),
    onDisk: () => readFileSync(path, "utf8"),
  }
})

scenario("a read passes over each frozen editor once, and asks it again when it has woken", function* (world) {
  const { first, second, read } = yield* begin(world)
  const frozen = second.hold("read")
  const reading = read()
  yield* wait(frozen.reached)
  yield* world.pass("5 seconds")
  expect([yield* wait(reading), yield* wait(read())]).toEqual(["first", "first"])

  const alsoFrozen = first.hold("read")
  const last = read()
  yield* wait(alsoFrozen.reached)
  yield* world.pass("5 seconds")
  expect(yield* wait(last)).toBe("disk")
  frozen.open()
  yield* wait(second.request("_unknown", {}).catch(() => {}))
  expect(yield* wait(read())).toBe("second")
})

scenario("a frozen editor is sent no write that it could make later", function* (world) {
  const { first, second, write, onDisk } = yield* begin(world)
  second.hold("read")
  const writing = write("new")
  yield* world.pass("5 seconds")
  expect((yield* wait(writing)).result).toEqual({})
  expect([onDisk(), first.writes(), second.writes()]).toEqual(["new", 1, 0])
})

scenario("an editor that dies during a write is passed over", function* (world) {
  const { second, write, onDisk } = yield* begin(world)
  const held = second.hold("write")
  const writing = write("new")
  yield* wait(held.reached)
  second.process.closeStdin()
  expect([(yield* wait(writing)).result, onDisk()]).toEqual([{}, "new"])
})

scenario("a write that is made late is reported, and the agent's newer text is put back", function* (world) {
  const { first, second, sessionId, write, onDisk } = yield* begin(world)
  const held = second.hold("write")
  const older = write("older")
  yield* wait(held.reached)
  yield* world.pass("30 seconds")
  expect((yield* wait(older)).error?.message).toMatch(/has not confirmed the write to .*a\.txt/)
  expect(onDisk()).toBe("disk")

  second.hold("read")
  const newer = write("newer")
  yield* world.pass("5 seconds")
  yield* wait(newer)
  second.hold("read").open()
  held.open()
  yield* wait(first.waitForText(sessionId, "latest text has been written again"))
  expect([onDisk(), first.text(sessionId)]).toEqual(["newer", expect.stringMatching(/late in writing .*a\.txt/)])
})
