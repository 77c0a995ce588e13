/** Drives a `Client` with Effects, against an agent that runs in this process. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type { Ask, Call, Connection, Frame, Message, Rules } from "./types.ts"
import { type Journal, makeJournal } from "../scripted/journal.ts"
import { RpcError } from "./rpcError.ts"
import { type AgentRequest, Client } from "./client.ts"
import { selecting } from "./messages.ts"
import { makeTransport } from "./transport.ts"

/** How many turns of the event loop must pass without a frame for the agent to count as settled. */
const quietTurns = 40

export const makeConnection = Effect.fnUntraced(function* <R>(
  serve: (stream: Acp.Stream) => Effect.Effect<unknown, unknown, R>,
  checker: Rules,
  checksSchema: boolean,
): Effect.fn.Return<Connection, never, R | Scope.Scope> {
  const frames: Array<Frame> = []
  const log: Journal<Frame> = makeJournal()
  const asks: Journal<Ask> = makeJournal()
  /** Ends every wait, for a broken rule or because the agent is gone. */
  const over = Deferred.makeUnsafe<never>()
  let violation: Error | undefined
  let connected = true

  const violate = (problem: string | undefined): void => {
    if (problem === undefined || violation) return
    violation = new Error(`The agent broke a rule: ${problem}.`)
    Deferred.doneUnsafe(over, Effect.die(violation))
  }
  const intact = Effect.suspend(() => (violation ? Effect.die(violation) : Effect.void))
  const waitOn = <A, E>(wait: Effect.Effect<A, E>): Effect.Effect<A, E> =>
    Effect.andThen(intact, Effect.raceFirst(wait, Deferred.await(over)))

  const send = (message: Message): Effect.Effect<void> => Effect.suspend(() => client.send(message))

  const makeAsk = ({ id, method, params, state }: AgentRequest): Ask => ({
    method,
    params,
    state,
    respond: (result) => send({ id, result }),
    fail: (error) => send({ id, error }),
    choose: (kind) => Effect.suspend(() => client.send({ id, result: selecting(kind, params) })),
  })

  const transport = makeTransport((line) => client.receive(line))
  const client: Client<Effect.Effect<void>> = new Client({
    write: transport.write,
    rules: checker,
    onViolation: violate,
    onRequest: (request) => asks.add(makeAsk(request)),
    onFrame: (frame) => {
      frames.push(frame)
      log.add(frame)
    },
  })
  client.checksSchema = checksSchema

  const agent = yield* Effect.forkScoped(serve(transport.stream), { startImmediately: true })
  agent.addObserver((exit) => {
    transport.abandon()
    const gone = Effect.die(new Error("The agent has stopped serving, so what the test waits for cannot come."))
    Deferred.doneUnsafe(over, Effect.andThen(Effect.orDie(exit), gone))
  })

  const settle = Effect.gen(function* () {
    for (let quiet = 0; quiet < quietTurns;) {
      const before = frames.length
      yield* Effect.yieldNow
      quiet = frames.length === before ? quiet + 1 : 0
    }
  })

  const verify = Effect.gen(function* () {
    transport.resume()
    if (connected && checker.unfinished()) yield* settle
    if (connected) violate(checker.unfinished())
    yield* intact
  })

  yield* Effect.addFinalizer((exit) =>
    (exit._tag === "Success" ? Effect.andThen(settle, verify) : Effect.void).pipe(
      Effect.ensuring(Effect.sync(transport.end)),
    ),
  )

  const start = Effect.fnUntraced(function* <A>(method: string, params?: unknown): Effect.fn.Return<Call<A>> {
    const answer = Deferred.makeUnsafe<A, RpcError>()
    const { id, written } = client.request(method, params, ({ result, error }) => {
      Deferred.doneUnsafe(answer, error ? Effect.fail(new RpcError(error)) : Effect.succeed(result as A))
    })
    yield* written
    return {
      id,
      response: waitOn(Deferred.await(answer)),
      answered: () => Deferred.isDoneUnsafe(answer),
      cancel: Effect.suspend(() => client.cancelRequest(id)),
    }
  })

  return {
    frames,
    start,
    request: <A>(method: string, params?: unknown) => Effect.flatMap(start<A>(method, params), (call) => call.response),
    notify: (method, params) => send({ method, params }),
    waitFor: (matches) =>
      waitOn(log.wait((frame): frame is Frame => frame.from === "agent" && Boolean(matches(frame)))),
    asked: (count) => waitOn(asks.wait((_ask): _ask is Ask => true, count)),
    pause: Effect.sync(transport.pause),
    resume: Effect.sync(transport.resume),
    settle,
    verify,
    disconnect: Effect.suspend(() => {
      connected = false
      transport.end()
      return settle
    }),
    closed: Effect.asVoid(Effect.orDie(Fiber.join(agent))),
  }
})
