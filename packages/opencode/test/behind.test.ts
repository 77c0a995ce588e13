/** What is read back from the server for a consumer that has fallen behind. */
import { Backend, Lifetime, Limits, SessionEvents, Sessions, type Turn } from "@acp-lifetime/core"
import { expect, it } from "@effect/vitest"
import { Effect, Latch, Layer } from "effect"
import { afterAll, beforeAll } from "vitest"
import { backendOn } from "./host.ts"
import { startWorld, type World } from "./world.ts"

let world: World
beforeAll(async () => void (world = await startWorld()))
afterAll(() => world[Symbol.asyncDispose]())

/** Runs a turn past a stalled consumer. Returns what that and a prompt one were sent, and the paths read for the first. */
const fallBehind = (steps: ReadonlyArray<{ readonly tool: string; readonly input: Record<string, unknown> }>) => {
  const paths: Array<string> = []
  const services = Lifetime.layer.pipe(
    Layer.provide(Limits.layer({ bufferedBytes: 1 })),
    // Built first, it keeps the usual limit. Otherwise the runtime itself would fall behind, and read the history.
    Layer.provide(SessionEvents.layer),
    Layer.provideMerge(backendOn(world, ({ url }) => !paths.push(url.replace(/.*\/session\/ses_\w+/, "")))),
  )
  return Effect.gen(function* () {
    const { id } = yield* (yield* Backend.Backend).create({ directory: world.sandbox.project })
    const sessions = yield* Sessions.Sessions
    const [reading, caughtUp] = [yield* Latch.make(true), yield* Latch.make()]
    const [stalled, prompt]: [Array<Turn.Update>, Array<Turn.Update>] = [[], []]
    const note = (update: Turn.Update) =>
      stalled.push(update) && update._tag === "TurnEnded" ? caughtUp.open : Effect.void
    yield* sessions.attach(id, { onUpdate: (update) => Effect.andThen(reading.await, () => note(update)) })
    const session = yield* sessions.attach(id, { onUpdate: (update) => Effect.sync(() => prompt.push(update)) })
    yield* reading.close
    yield* session.prompt({ content: world.model.script([...steps, "Done."]).marker })
    paths.length = 0
    yield* Effect.andThen(reading.open, caughtUp.await)
    const payloads = (updates: ReadonlyArray<Turn.Update>) =>
      updates.filter(({ _tag }) => ["InputAdmitted", "ToolCalled", "ToolEnded", "TextEnded"].includes(_tag))
    return {
      stalled: payloads(stalled),
      prompt: payloads(prompt),
      paths: paths.filter((path) => path.startsWith("/message")),
    }
  }).pipe(Effect.provide(services))
}

it.live("is one message at a time, each once, and never the history", () =>
  Effect.gen(function* () {
    const { stalled, prompt, paths } = yield* fallBehind(
      ["one", "two"].map((word) => ({ tool: "shell", input: { command: `echo ${word}` } })),
    )
    expect(stalled).toEqual(prompt)
    expect(JSON.stringify(stalled)).toContain('"two\\n"')
    // The prompt, two steps with a call, and the reply.
    expect(paths).toEqual(Array.from({ length: 4 }, () => expect.stringMatching(/^\/message\/msg_/)))
  }),
)

it.live("is the history for an edit, whose diff depends on the edits after it", () =>
  Effect.gen(function* () {
    yield* Effect.promise(() => world.sandbox.write("notes.txt", "one\n"))
    const { paths } = yield* fallBehind([
      { tool: "edit", input: { path: "notes.txt", oldString: "one", newString: "two" } },
    ])
    expect(paths.filter((path) => path === "/message")).toHaveLength(1)
  }),
)
