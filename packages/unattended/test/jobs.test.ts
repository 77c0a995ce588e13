import { Backend, Journal, Lifetime, Sessions } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { type Job, Jobs, Unattended } from "@acp-lifetime/unattended"
import { Clock, Context, Effect, Exit, Fiber, Layer, Queue, Scope } from "effect"
import { TestClock } from "effect/testing"
import { expect } from "vitest"
import stored from "./job-version-1.json" with { type: "json" }
import { scenario, settle } from "./support.ts"

/** A host whose shell checks wait for the test's finding. */
const startHost = Effect.gen(function* () {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const findings = yield* Queue.make<Job.Finding>()
  const checks = { running: 0 }
  const shell = () =>
    Effect.suspend(() => ((checks.running += 1), Queue.take(findings))).pipe(
      Effect.ensuring(Effect.sync(() => (checks.running -= 1))),
    )
  const layer = Unattended.layer({ jobs: { shell } }).pipe(
    Layer.provideMerge(Lifetime.layer),
    Layer.provide([Journal.layer, Layer.succeed(Sessions.WhenUnattended, "continue")]),
  )
  const context = yield* Layer.buildWithScope(Layer.fresh(layer), scope)
  const [sessions, jobs] = [Context.get(context, Sessions.Sessions), Context.get(context, Jobs.Jobs)]
  const attached = <A, E>(id: string, use: (session: Sessions.Attachment) => Effect.Effect<A, E>) =>
    Effect.scoped(Effect.flatMap(sessions.attach(id), use))
  return {
    backend: yield* ScriptedBackend.ScriptedBackend,
    context,
    checks,
    attached,
    /** Starts a job, and leaves. */
    detach: Effect.fnUntraced(function* (settings: Partial<Jobs.Settings & Sessions.CreateOptions> = {}) {
      const { id } = yield* sessions.create({ directory: "/project", caps: settings.caps })
      yield* attached(id, () => jobs.start(id, { prompt: "Go", until: "npm test", unattended: true, ...settings }))
      return yield* Effect.as(settle, id)
    }),
    find: (finding: Job.Finding) => Effect.andThen(Queue.offer(findings, finding), settle),
    wait: (id: string) => attached(id, () => jobs.wait(id)),
    quit: Effect.andThen(Scope.close(scope, Exit.void), settle),
  }
})

const limit = (resetsAt: number): ScriptedBackend.Reply => [ScriptedBackend.usageLimit(resetsAt)]

scenario("goes through its rounds with no client, and keeps its result until the next prompt", function* () {
  const first = yield* startHost
  yield* first.backend.reply(["a", ScriptedBackend.usage({ output: 2 })], ["b", ScriptedBackend.usage({ output: 3 })])
  const id = yield* first.detach({ maxRounds: 2 })
  yield* Effect.andThen(first.find("Red"), first.find("Still red"))
  yield* first.quit
  const host = yield* startHost
  const unmet = { outcome: "unmet", reason: "Still red", reply: "b", rounds: 2, usage: { output: 5 } }
  expect(yield* host.wait(id)).toMatchObject(unmet)
  yield* host.attached(id, (session) => session.submit({ content: "More" }))
  expect(yield* host.wait(id)).toMatchObject({ outcome: "done", reply: "ok", rounds: 0 })
})

scenario("a wait without totals reads only the end of a long session, and a later one still has them", function* () {
  const host = yield* startHost
  const { id } = yield* Context.get(host.context, Sessions.Sessions).create({ directory: "/project" })
  for (let turn = 1; turn <= 12; turn++) {
    yield* host.backend.reply([`reply ${turn}`, ScriptedBackend.usage({ output: 1 })])
    yield* host.attached(id, (session) => session.prompt({ content: "Go" }))
  }
  yield* settle
  const before = (yield* host.backend.calls).length
  const wait = (withTotals: boolean) => Context.get(host.context, Jobs.Jobs).wait(id, { withTotals })
  const [short, whole] = yield* host.attached(id, () => Effect.all([wait(false), wait(true)]))
  const reads = (yield* host.backend.calls).slice(before).filter(({ method }) => method === "snapshot")
  expect(reads.map(({ args }) => args[1])).toEqual([{ after: Infinity }, { after: 0, lastCycles: 6 }, { after: 0 }])
  expect(whole).toMatchObject({ outcome: "done", reply: "reply 12", usage: { output: 12 } })
  expect(short).toEqual({ ...whole, usage: undefined, cost: undefined })
})

scenario("checks again if a prompt came during its check", function* () {
  const host = yield* startHost
  const id = yield* host.detach()
  yield* host.attached(id, (session) => session.prompt({ content: "Break it" }))
  yield* host.find(true)
  expect(host.checks.running).toBe(1)
  yield* host.find(true)
  expect(yield* host.wait(id)).toMatchObject({ outcome: "done", rounds: 1 })
})

scenario("counts the time of its check, and ends the check at the cap", function* () {
  const host = yield* startHost
  const id = yield* host.detach({ caps: { unit: "milliseconds", value: 10_000 } })
  expect(host.checks.running).toBe(1)
  yield* TestClock.adjust("11 seconds")
  expect(yield* host.wait(id)).toMatchObject({ outcome: "budget" })
  expect(host.checks.running).toBe(0)
})

scenario("runs its check again if its host ends during the check", function* () {
  const first = yield* startHost
  const id = yield* first.detach({ maxRounds: 3 })
  yield* first.find("Red")
  expect(yield* Context.get(first.context, Journal.Journal).read(id, "job")).toEqual(stored)
  yield* first.quit
  const host = yield* startHost
  const waiting = yield* Effect.forkScoped(host.wait(id))
  yield* Effect.andThen(host.find("Red"), host.find(true))
  expect(yield* Fiber.join(waiting)).toMatchObject({ outcome: "done", rounds: 3 })
})

scenario("outlasts a usage limit only if it was left to run", function* () {
  const host = yield* startHost
  yield* host.backend.reply(limit(3_600_000), limit(3_600_000), "After the reset")
  expect(yield* host.wait(yield* host.detach({ unattended: false }))).toMatchObject({ outcome: "paused" })
  const waiting = yield* Effect.forkScoped(host.wait(yield* host.detach()))
  yield* host.find(true)
  expect(waiting.pollUnsafe()).toBeUndefined()
  yield* TestClock.adjust("2 hours")
  expect(yield* Fiber.join(waiting)).toMatchObject({ outcome: "done", reply: "After the reset" })
})

scenario("outlasts a usage limit once its user has left, in that round and the next", function* () {
  const host = yield* startHost
  const held = ScriptedBackend.gate()
  yield* host.backend.reply([held.wait, ScriptedBackend.usageLimit(3_600_000)], "a", limit(7_200_000), "b")
  const { id } = yield* Context.get(host.context, Sessions.Sessions).create({ directory: "/project" })
  const jobs = Context.get(host.context, Jobs.Jobs)
  const { leave, ended } = yield* host.attached(id, () => jobs.start(id, { prompt: "Go", until: "npm test" }))
  yield* Effect.all([leave, held.open, host.find("Red"), TestClock.adjust("1 hour")])
  yield* Effect.all([host.find(true), TestClock.adjust("1 hour")])
  expect(yield* ended).toMatchObject({ outcome: "done", reply: "b", rounds: 2 })
})

/** A host whose backend has a server in the background, which prints for this long. */
const startWithServer = Effect.fnUntraced(function* (printsForMillis: number) {
  const history = yield* Backend.BackendHistory
  const host = yield* startHost.pipe(
    Effect.provideService(Backend.BackendHistory, {
      ...history,
      activity: (id) => Effect.map(history.activity(id), (found) => ({ ...found, background: true })),
    }),
    Effect.provideService(Backend.BackendBackground, {
      shells: ({ id }) => Effect.succeed([{ id: "1", sessionId: id, command: "npm run dev" }]),
      readShell: () =>
        Effect.map(Clock.currentTimeMillis, (now) => ({ text: "", position: Math.min(now, printsForMillis) })),
      stopShell: () => Effect.void,
      stopSubagent: () => Effect.void,
    }),
  )
  yield* host.backend.reply([ScriptedBackend.tool("shell")], "It is up")
  return host
})

for (const [printsFor, waits] of [
  [0, 30],
  [60, 90],
  [Infinity, 600],
] as const) {
  scenario(`waits ${waits} s for a server that prints for ${printsFor} s, and in one round only`, function* () {
    const host = yield* startWithServer(printsFor * 1000)
    const id = yield* host.detach()
    yield* TestClock.adjust((waits - 2) * 1000)
    expect(host.checks.running).toBe(0)
    yield* Effect.all([TestClock.adjust("3 seconds"), host.find("Red"), host.find(true)])
    expect(yield* host.wait(id)).toMatchObject({ outcome: "done", rounds: 2, leftRunning: ["npm run dev"] })
  })
}

scenario("needs the user if the reset is far off, and goes on after a resume", function* () {
  const host = yield* startHost
  yield* host.backend.reply(limit(100 * 3_600_000))
  const id = yield* host.detach({ until: undefined })
  expect(yield* host.wait(id)).toMatchObject({
    outcome: "paused",
    reason: expect.stringContaining("The quota is spent."),
  })
  yield* host.attached(id, (session) => session.resume)
  expect(yield* host.wait(id)).toMatchObject({ outcome: "done", reply: "ok" })
})

scenario("refuses a request in Jobs.run", function* () {
  const { backend, context } = yield* startHost
  yield* backend.reply([ScriptedBackend.tool("shell", { permission: { action: "shell", resources: ["ls"] } })])
  const result = yield* Effect.provideContext(Jobs.run({ directory: "/project", prompt: "Go" }), context)
  expect(result).toMatchObject({ outcome: "refused", reason: "Nobody allowed this: shell ls" })
})
