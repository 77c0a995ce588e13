/** JSON-RPC to an agent in this process. Every frame is recorded and checked. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type { Ask, Call, Connection, Frame, Message, Rules } from "./types.ts"
import { type Journal, makeJournal } from "../scripted/journal.ts"
import { RpcError } from "./rpcError.ts"
import { field } from "./checker.ts"
import { makeTransport } from "./transport.ts"

/** The SDK's clients drop the connection at this size. */
const maxFrameBytes = 32 * 1024 * 1024
/** How many turns of the event loop must pass without a frame for the agent to count as settled. */
const quietTurns = 40

export const makeConnection = Effect.fnUntraced(function* <R>(
  serve: (stream: Acp.Stream) => Effect.Effect<unknown, unknown, R>,
  checker: Rules,
): Effect.fn.Return<Connection, never, R | Scope.Scope> {
  const frames: Array<Frame> = []
  const log: Journal<Frame> = makeJournal()
  const asks: Journal<Ask> = makeJournal()
  const answers = new Map<unknown, Deferred.Deferred<never, RpcError>>()
  const askStates = new Map<unknown, ReturnType<Ask["state"]>>()
  /** Ends every wait, for a broken rule or because the agent is gone. */
  const over = Deferred.makeUnsafe<never>()
  let violation: Error | undefined
  let connected = true
  let nextId = 1

  const violate = (problem: string | undefined): void => {
    if (problem === undefined || violation) return
    violation = new Error(`The agent broke a rule: ${problem}.`)
    Deferred.doneUnsafe(over, Effect.die(violation))
  }
  const intact = Effect.suspend(() => (violation ? Effect.die(violation) : Effect.void))
  const waitOn = <A, E>(wait: Effect.Effect<A, E>): Effect.Effect<A, E> =>
    Effect.andThen(intact, Effect.raceFirst(wait, Deferred.await(over)))

  const record = (frame: Frame): void => {
    frames.push(frame)
    log.add(frame)
  }

  const write = (message: Message): Effect.Effect<void> => {
    checker.sent(message)
    const taken = transport.write(message)
    record({ ...message, from: "client" })
    return taken
  }
  const send = (message: Message): Effect.Effect<void> => Effect.suspend(() => write(message))

  const makeAsk = (id: Acp.RequestId, method: string, params: unknown): Ask => {
    askStates.set(id, "open")
    const answer = (message: Message): Effect.Effect<void> =>
      Effect.suspend(() => {
        if (askStates.get(id) === "open") askStates.set(id, "answered")
        return write({ id, ...message })
      })
    return {
      method,
      params,
      state: () => askStates.get(id) ?? "open",
      respond: (result) => answer({ result }),
      fail: (error) => answer({ error }),
      choose: (kind) => {
        const option = (params as Partial<Acp.RequestPermissionRequest>).options?.find((each) => each.kind === kind)
        if (!option) return Effect.die(new Error(`This ${method} has no ${kind} option.`))
        return answer({ result: { outcome: { outcome: "selected", optionId: option.optionId } } })
      },
    }
  }

  const transport = makeTransport((message, bytes) => {
    violate(bytes < maxFrameBytes ? checker.received(message) : `it sent a frame of ${bytes} bytes`)
    record({ ...message, from: "agent" })
    const { id, method, params, result, error } = message
    if (method === "$/cancel_request") {
      const requestId = field(params, "requestId")
      if (askStates.get(requestId) === "open") askStates.set(requestId, "withdrawn")
    } else if (method === undefined) {
      const answer = answers.get(id)
      answers.delete(id)
      if (answer)
        Deferred.doneUnsafe(answer, error ? Effect.fail(new RpcError(error)) : Effect.succeed(result as never))
    } else if (id !== undefined) asks.add(makeAsk(id, method, params))
  })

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
    const id = nextId++
    const answer = Deferred.makeUnsafe<never, RpcError>()
    answers.set(id, answer)
    yield* send({ id, method, params })
    return {
      id,
      response: waitOn(Deferred.await(answer)),
      answered: () => Deferred.isDoneUnsafe(answer),
      cancel: send({ method: "$/cancel_request", params: { requestId: id } }),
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
