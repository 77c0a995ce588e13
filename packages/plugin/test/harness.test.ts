/** The same scenarios in `PluginHarness` and on a real server, to show that the harness tells the truth. */
import type { InterruptionIntent } from "@acp-lifetime/core"
import { Latch } from "@acp-lifetime/e2e"
import { PluginHarness } from "@acp-lifetime/testing"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Effect, Exit, References, Scope } from "effect"
import effect from "./fixtures/effect/index.ts"
import { journal } from "./fixtures/journal.ts"
import promise from "./fixtures/promise/index.ts"
import { fixture, type Host, startHost } from "./host.ts"

type Name = "effect" | "promise"

/** How the model answers: at once, once a latch is open, or with an error. */
type Model = "replies" | "fails" | Latch

interface Session {
  /** Starts a command whose every prompt is `text`. Its `error` is the executor's message, if it failed. */
  run(command: string): Promise<{ error: Promise<string | undefined> }>
  stop(intent: InterruptionIntent.Intent): Promise<unknown>
  /** The text that each cycle read, and its outcome. */
  cycles(): Promise<ReadonlyArray<string>>
  notes(): Promise<ReadonlyArray<string>>
  until(note: string): Promise<unknown>
  endGap(): Promise<unknown>
}

let host: Host
const scope = Scope.makeUnsafe()

beforeAll(async () => {
  host = await startHost(["probe", "effect", "promise"].map(fixture))
})
afterAll(() => Promise.all([host.close(), Effect.runPromise(Scope.close(scope, Exit.void))]))

async function inHarness(name: Name, model: Model): Promise<Session> {
  const held = model instanceof Latch ? Effect.promise(() => model.wait()) : Effect.void
  const reply = model === "fails" ? Effect.fail("Refused") : Effect.as(held, "Done")
  const session = await PluginHarness.make({ effect, promise }[name], { model: () => reply }).pipe(
    Effect.flatMap((harness) => harness.newSession),
    Scope.provide(scope),
    // Each fixture has a hook that throws.
    Effect.provideService(References.MinimumLogLevel, "None"),
    Effect.runPromise,
  )
  const { log, gate } = journal(session.id)
  return {
    async run(command) {
      const { result } = await Effect.runPromise(session.run(command, "text"))
      return {
        error: Effect.runPromise(Effect.match(result, { onSuccess: () => undefined, onFailure: (e) => e.message })),
      }
    },
    stop: (intent) => Effect.runPromise(session.stop(intent)),
    cycles: async () =>
      (await Effect.runPromise(session.cycles)).map(({ inputs, outcome }) => `${inputs.join()} ${outcome}`),
    notes: async () => log.entries,
    until: (note) => log.waitFor((entry) => entry === note),
    endGap: async () => gate.open(),
  }
}

async function onServer(_: Name, model: Model): Promise<Session> {
  const session = await host.session()
  const reply = model === "fails" ? { status: 400 } : model === "replies" ? "Done" : [{ hold: model }, "Done"]
  const { marker } = host.model.script(() => reply)
  let drop = () => {}
  let final: ReadonlyArray<string> | undefined
  const cycles = async () => {
    type Message = { type: string; text?: string; outcome?: string }
    const { data } = await host.server.api<{ data: Array<Message> }>(
      "GET",
      `/api/session/${session.id}/message?order=asc`,
    )
    const words = data.map(({ type, text, outcome }) => (type === "idle" ? ` ${outcome}\n` : (text ?? "")))
    const lines = words.join("").replaceAll(marker, "text").split("\n")
    return [...lines.slice(0, -1), ...(lines.at(-1) ? [`${lines.at(-1)} running`] : [])]
  }
  return {
    async run(command) {
      const request = await session.command(command, marker)
      drop = request.drop
      return { error: request.done.then(({ status, body }) => (status === 500 ? JSON.parse(body).message : undefined)) }
    },
    async stop(intent) {
      if (intent !== "disconnect") await session.stop(intent).then(session.wait)
      drop()
      if (intent !== "delete") return
      final = await cycles()
      await session.remove()
    },
    cycles: async () => final ?? cycles(),
    notes: session.notes,
    until: session.until,
    endGap: session.open,
  }
}

const intents = ["cancel", "request-cancel", "close", "delete", "disconnect"] as const

describe.each([
  ["in the harness", inHarness],
  ["on OpenCode", onServer],
] as const)("%s", (_, open) => {
  describe.concurrent.each(["effect", "promise"] as const)("the %s plugin", (name) => {
    /** What the executor and its own plugin's hook heard. */
    const heard = async (session: Session) =>
      (await session.notes()).filter((note) => note.startsWith("abort") || note.startsWith(`hook ${name}`))
    const told = (intent: string) => [`abort ${intent}`, ...(intent === "disconnect" ? [] : [`hook ${name} ${intent}`])]

    it.each([
      ["replies", "text succeeded"],
      ["fails", "text failed"],
    ] as const)("runs both cycles when the model %s", async (model, cycle) => {
      const session = await open(name, model)
      await session.endGap()
      expect(await (await session.run(name)).error).toBeUndefined()
      expect(await session.cycles()).toEqual([cycle, cycle])
      expect(await heard(session)).toEqual([])
    })

    it("fails with its executor's message", async () => {
      expect(await (await (await open(name, "replies")).run(`${name}-fail`)).error).toBe("No luck")
    })

    it.each(intents)("is stopped in its gap by %s", async (intent) => {
      const session = await open(name, "replies")
      const { error } = await session.run(name)
      await session.until("gap")
      await session.stop(intent)
      await session.until("end")
      expect(await error).toBeUndefined()
      expect(await heard(session)).toEqual(told(intent))
      expect(await session.cycles()).toEqual(["text succeeded"])
    })

    it.each(intents)("is stopped in a cycle by %s", async (intent) => {
      const reply = new Latch()
      const session = await open(name, reply)
      await session.run(name)
      await reply.reached
      await session.stop(intent)
      await session.until(`abort ${intent}`)
      expect(await heard(session)).toEqual(told(intent))
      expect(await session.cycles()).toEqual([intent === "disconnect" ? "text running" : "text interrupted"])
    })

    it("continues through a disconnect if it opted in", async () => {
      const session = await open(name, "replies")
      await session.run(`${name}-stay`)
      await session.until("gap")
      await session.stop("disconnect")
      await session.endGap()
      await session.until("end")
      expect(await heard(session)).toEqual([])
      expect(await session.cycles()).toEqual(["text succeeded", "text succeeded"])
    })
  })
})
