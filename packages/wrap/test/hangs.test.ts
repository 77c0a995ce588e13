/** A wrapped agent that hangs, or keeps crashing. */
import { AcpBackend } from "@acp-lifetime/wrap"
import { Backend } from "@acp-lifetime/core"
import { expect } from "@effect/vitest"
import { Effect, Fiber } from "effect"
import { cancelled, connect, endTurn } from "../../acp/test/host.ts"
import { scenario, wait } from "./support.ts"

const runningCall = { sessionUpdate: "tool_call", toolCallId: "c", title: "Run", status: "in_progress" }

scenario("a Cancel that the agent ignores is answered at a deadline, and the agent is replaced", function* (world) {
  const client = yield* connect()
  const id = yield* client.newSession()
  const call = yield* client.submit(id, "Go")
  const open = yield* world.nextPrompt
  open.update(runningCall)
  yield* client.waitForUpdate(id, "tool_call")
  yield* client.cancel(id)
  yield* world.nth("session/cancel")
  yield* world.pass("3 seconds")
  expect(yield* call.response).toEqual(cancelled)
  expect(client.updates(id, "tool_call_update")).toMatchObject([{ status: "failed" }])
  yield* wait(open.run.closed)

  const next = yield* client.submit(id, "Again")
  const again = yield* world.nextPrompt
  again.end()
  expect([yield* next.response, again.sessionId, again.run === open.run]).toEqual([endTurn, id, false])
})

scenario("an agent that is stuck in one session finishes the turn of another, and is then replaced", function* (world) {
  const client = yield* connect()
  const [stuckId, otherId] = [yield* client.newSession(), yield* client.newSession()]
  const stuck = yield* client.submit(stuckId, "Go")
  const open = yield* world.nextPrompt
  const other = yield* client.submit(otherId, "Work")
  const working = yield* world.nextPrompt
  yield* client.cancel(stuckId)
  yield* world.pass("3 seconds")
  expect(yield* stuck.response).toEqual(cancelled)
  open.say("Too late.")
  working.say("Still here.")
  working.end()
  expect(yield* other.response).toEqual(endTurn)
  expect([client.text(stuckId), client.text(otherId)]).toEqual(["", "Still here."])
  yield* wait(open.run.closed)
})

scenario("an agent that never answers initialize fails the request, and may still answer later", function* (world) {
  world.agent.handle("initialize", () => undefined)
  const { abilities } = yield* AcpBackend.Agent
  const first = yield* Effect.forkChild(Effect.flip(abilities))
  const { run, id } = yield* world.nth("initialize")
  yield* world.pass("30 seconds")
  expect((yield* Fiber.join(first)).message).toContain("has not answered initialize in 30 s")
  run.send({ id: id!, result: world.agent.introduction })
  expect(yield* abilities).toEqual({
    name: "scripted",
    version: "1.2.3",
    steers: false,
    reopens: true,
    forks: false,
    cuts: false,
  })
  expect(world.agent.runs.entries).toHaveLength(1)
})

scenario("a program that prints something else and then waits is found to speak no ACP", function* (world) {
  world.agent.handle("initialize", (_, run) => run.write("Welcome! Type a message.\n"))
  const first = yield* Effect.forkChild(Effect.flip((yield* AcpBackend.Agent).abilities))
  yield* world.pass("10 seconds")
  expect((yield* Fiber.join(first)).message).toMatch(/does not speak ACP: it wrote "Welcome!.*--acp/)
  yield* wait(world.agent.runs.entries[0]!.closed)
})

scenario("an agent that never opens a session fails the request, and is replaced", function* (world) {
  const backend = yield* Backend.Backend
  world.agent.handle("session/new", (_, run) => (run === world.agent.runs.entries[0] ? undefined : { sessionId: "s" }))
  const first = yield* Effect.forkChild(Effect.flip(backend.create({ directory: "/project" })))
  yield* world.nth("session/new")
  yield* world.pass("60 seconds")
  expect((yield* Fiber.join(first)).message).toBe("The agent has not answered session/new in 60 s.")
  expect((yield* backend.create({ directory: "/project" })).id).toBe("s")
})

scenario("a crash loop backs off, until the agent has finished a turn", function* (world) {
  const client = yield* connect()
  const id = yield* client.newSession()
  const prompt = Effect.fnUntraced(function* (pause: number, crashes: boolean) {
    const starts = world.agent.runs.entries.length
    const call = yield* client.submit(id, "Go")
    if (pause > 0) yield* world.pass(pause)
    expect(world.agent.runs.entries).toHaveLength(starts)
    const open = yield* world.nextPrompt
    if (crashes) process.kill(open.run.pid, "SIGKILL")
    else open.end()
    expect(yield* Effect.isFailure(call.response)).toBe(crashes)
  })
  for (const pause of [0, 0, 500, 1000]) yield* prompt(pause, true)
  yield* prompt(2000, false)
  for (const pause of [0, 0]) yield* prompt(pause, true)
})
