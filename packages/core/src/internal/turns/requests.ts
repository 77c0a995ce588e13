/** The machine's actions that call the backend. Each gives the input that reports how it went, in bounded time. */
import * as Effect from "effect/Effect"
import type { Admission, BackendError, SessionInfo } from "../../Backend.ts"
import type { UserIntent } from "../../InterruptionIntent.ts"
import { failureOf, retried, within } from "../calls.ts"
import type { Action, Input } from "../machine/model.ts"
import type { LiveTurn } from "./live.ts"
import type { Services } from "./services.ts"

type Reply = Effect.Effect<Input>

const warn = (what: string) => (error: BackendError) => Effect.logWarning(`Could not ${what}: ${error.message}`)

export const admit = ({ backend, limits }: Services, admission: Admission): Effect.Effect<void, BackendError> =>
  retried(backend.admit(admission)).pipe(within(limits.callDeadline, "accept the message"))

/** The one call with no deadline: it waits out a cycle of any length. A stop or an outage ends its turn. */
export const barrier = ({ backend }: Services, sessionId: string): Reply =>
  Effect.match(retried(backend.barrier(sessionId)), {
    onSuccess: (mark) => ({ _tag: "BarrierReached", mark }),
    onFailure: (error) => ({ _tag: "BarrierFailed", failure: failureOf(error) }),
  })

export const signal = Effect.fnUntraced(function* (
  { commands, intents, limits }: Services,
  session: SessionInfo,
  intent: UserIntent,
  turn: LiveTurn | undefined,
): Effect.fn.Return<Input> {
  const remote = turn?.remote ?? false
  // Stopping a remote run drops its request, which the backend takes for a disconnect unless it has the intent by then.
  if (!remote) yield* intents.stop(session.id, intent)
  const announced = yield* (
    commands?.announce(session, { intent, fence: remote, turnId: turn?.id }) ?? Effect.succeed({ heard: false })
  ).pipe(
    within(limits.announceDeadline, "pass on the stop"),
    Effect.catch(warn("tell the backend's plugins of a stop")),
  )
  if (remote) yield* intents.stop(session.id, intent)
  return { _tag: "Signalled", fenced: remote && !announced?.heard }
})

/** Gives the ids that are surely out of the inbox. */
const withdrawAll = (
  { backend, limits }: Services,
  sessionId: string,
  inputIds: ReadonlyArray<string>,
): Effect.Effect<ReadonlyArray<string>> =>
  Effect.filter(
    inputIds,
    (inputId) =>
      backend
        .withdraw(sessionId, inputId)
        .pipe(
          within(limits.announceDeadline, "withdraw a message"),
          Effect.tapError(warn("withdraw an unread message")),
          Effect.isSuccess,
        ),
    { concurrency: "unbounded" },
  )

export const sweep = (services: Services, sessionId: string, inputIds: ReadonlyArray<string>): Reply =>
  Effect.as(withdrawAll(services, sessionId, inputIds), { _tag: "Swept" })

export const halt = Effect.fnUntraced(function* (
  services: Services,
  sessionId: string,
  { withdraw, background }: Action & { readonly _tag: "Halt" },
): Effect.fn.Return<Input> {
  const { backend, limits } = services
  const withdrawn = yield* withdrawAll(services, sessionId, withdraw)
  yield* retried(backend.interrupt(sessionId, { background })).pipe(
    within(limits.stopDeadline, "take the interrupt"),
    Effect.catch((error) => (error.reason === "not-found" ? Effect.void : warn("interrupt the session")(error))),
  )
  return { _tag: "Halted", withdrawn }
})

/** The clear comes last: its cycle would deliver whatever was still in the inbox. */
export const clean = (
  { backend, history, limits }: Services,
  sessionId: string,
  paid: Action & { readonly _tag: "Clean" },
): Reply =>
  Effect.gen(function* () {
    for (const inputId of paid.withdraw) {
      yield* backend.withdraw(sessionId, inputId).pipe(within(limits.stopDeadline, "withdraw a stopped turn's message"))
    }
    if (paid.interrupt) {
      yield* backend
        .interrupt(sessionId, { background: false })
        .pipe(Effect.andThen(backend.barrier(sessionId)), within(limits.stopDeadline, "stop the previous turn"))
    }
    if (paid.clear && history) yield* history.clear(sessionId).pipe(within(limits.cutDeadline, "clear the rollback"))
  }).pipe(
    Effect.match({
      onSuccess: (): Input => ({ _tag: "Cleaned", paid }),
      onFailure: (error): Input => {
        const message = `Nothing was sent, since earlier work could not be cleared away. Try again. ${error.message}`
        return { _tag: "CleanFailed", failure: { ...failureOf(error), message } }
      },
    }),
  )
