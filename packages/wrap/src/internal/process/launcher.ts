/** The one agent process that all sessions share: starting it, starting it again, and giving up on one that hangs. */
import { atOnceThenDoubling, Backoff } from "@acp-lifetime/shared/backoff"
import * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Clock from "effect/Clock"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import * as AgentProcess from "../../AgentProcess.ts"
import { type Habits, habitsOf } from "./habits.ts"
import { type CallError, connect, type Connection, failure, type Receiver } from "./connection.ts"
import { at, type Fields, fieldsOf, numberAt } from "@acp-lifetime/shared/json"

/** An agent that has answered `initialize`. */
export interface Agent extends Connection {
  /** The agent's answer to `initialize`. */
  readonly introduction: Fields
  readonly habits: Habits
  /** Its variable `TZ`, which decides what a time of day in its texts means. */
  readonly timeZone: string | undefined
  /** Whether it advertises a capability, given by its path in `agentCapabilities`. */
  readonly can: (...path: ReadonlyArray<string>) => boolean
}

/** Keeps an agent running for as long as one is asked for. */
export interface Launcher {
  /** The running agent. If there is none, one is started. */
  readonly agent: Effect.Effect<Agent, CallError>
  /** The latest agent that has answered `initialize`, which may have died since. */
  readonly latest: () => Agent | undefined
  /** Notes that the agent has done a whole turn, and so is in no crash loop. */
  readonly noteSuccess: () => void
}

/** What a launcher needs. `initialize` gives the parameters for the next agent that starts. */
export interface Setup {
  readonly launch: AgentProcess.Launch
  readonly initialize: () => Fields
  readonly receiver: Receiver
}

/** An agent that is silent for this long fails the request. It is left running, since it may be installing itself. */
const silenceSeconds = 30
/** A program that writes something else, and then no answer for this long, is taken to speak no ACP. */
const junkSeconds = 10
/** An agent that has lived this long did not die in a crash loop. */
const stableMillis = 60_000

const hint = "Check that the command starts an ACP agent: some need a flag for it, such as --acp"

/** The agent is ended when the scope closes. */
export const make = Effect.fnUntraced(function* (setup: Setup): Effect.fn.Return<Launcher, never, Scope.Scope> {
  const { launch, receiver } = setup
  const name = `The agent ${JSON.stringify(launch.command)}`
  const now = Effect.map(Clock.monotonicTimeNanos, (nanos) => Number(nanos) / 1e6)
  let connection: Connection | undefined
  let attempt: Fiber.Fiber<Agent, CallError> | undefined
  let latest: Agent | undefined
  const backoff = new Backoff(atOnceThenDoubling("500 millis", "10 seconds"))
  let restartAt = -Infinity
  yield* Effect.addFinalizer(() => connection?.close ?? Effect.void)
  const scope = yield* Effect.scope

  const spawn = Effect.gen(function* () {
    if (connection) yield* Deferred.await(connection.ended)
    const pause = restartAt - (yield* now)
    if (pause > 0) yield* Effect.sleep(pause)
    return (connection = yield* connect(name, AgentProcess.start(launch), receiver))
  })

  const greet = Effect.fnUntraced(function* (fresh: Connection): Effect.fn.Return<Fields, CallError> {
    const speaksNoAcp = (evidence: string) => failure(`${name} does not speak ACP: ${evidence}. ${hint}.`)
    const givesUp = Deferred.await(fresh.firstJunk).pipe(
      Effect.tap(Effect.sleep(`${junkSeconds} seconds`)),
      Effect.flatMap((line) => speaksNoAcp(`it wrote ${line}`)),
    )
    const answer = yield* Effect.raceFirst(
      Effect.catch(fresh.request("initialize", setup.initialize()), (error) =>
        Effect.gen(function* () {
          if (error._tag === "AgentRefused") {
            return yield* error.code === -32601 ? speaksNoAcp("it does not know initialize") : error
          }
          if (!Deferred.isDoneUnsafe(fresh.firstJunk)) return yield* error
          return yield* failure(
            `${speaksNoAcp(`it wrote ${yield* Deferred.await(fresh.firstJunk)}`).message} ${error.message}`,
          )
        }),
      ),
      givesUp,
    )
    const version = numberAt(answer, "protocolVersion")
    if (version === undefined) return yield* speaksNoAcp("its answer to initialize has no protocolVersion")
    if (version !== Acp.PROTOCOL_VERSION) return yield* failure(`${name} speaks ACP ${version}, and not ACP 1.`)
    return fieldsOf(answer)
  })

  const start = Effect.gen(function* (): Effect.fn.Return<Agent, CallError> {
    const fresh = yield* spawn
    const startedAt = yield* now
    const countDeath = Effect.gen(function* () {
      const time = yield* now
      if (time - startedAt > stableMillis) backoff.reset()
      restartAt = time + (yield* backoff.nextMillis)
    })
    yield* Effect.forkIn(Effect.andThen(Deferred.await(fresh.ended), countDeath), scope, { startImmediately: true })
    const introduction = yield* Effect.onError(greet(fresh), () => Effect.sync(() => fresh.kill("was ended")))
    const can = (...path: ReadonlyArray<string>): boolean => !!at(introduction, "agentCapabilities", ...path)
    const timeZone = (launch.env ?? process.env).TZ
    return (latest = { ...fresh, introduction, habits: habitsOf(introduction), timeZone, can })
  })

  const isSilent = Effect.suspend(() => failure(`${name} has not answered initialize in ${silenceSeconds} s. ${hint}.`))

  return {
    latest: () => latest,
    noteSuccess: () => {
      backoff.reset()
      restartAt = -Infinity
    },
    agent: Effect.gen(function* () {
      if (latest?.isAlive()) return latest
      if (!attempt || attempt.pollUnsafe()) attempt = yield* Effect.forkIn(start, scope)
      return yield* Effect.timeoutOrElse(Fiber.join(attempt), {
        duration: `${silenceSeconds} seconds`,
        orElse: () => isSilent,
      })
    }),
  }
})
