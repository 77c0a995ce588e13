/** One session's requests to the client, and the delivery of their answers to the backend. */
import type { Backend, Sessions } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberMap from "effect/FiberMap"
import * as Schedule from "effect/Schedule"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import type { AskAgain } from "../editors/askAgain.ts"
import type { Peer, Services } from "../connection/services.ts"
import type { Action } from "./sessionProtocol.ts"
import type { Exchange } from "../translation/types.ts"

type Of<Tag extends Action["_tag"]> = Extract<Action, { readonly _tag: Tag }>
type Ref = Pick<Of<"Withdraw">, "sessionId" | "requestId">

/** The permission requests and questions that the client has yet to answer. */
export interface Asks {
  /** Starts or withdraws a request, and waits neither for the client nor for the backend. */
  readonly perform: (output: Of<"AskPermission" | "AskQuestion" | "Withdraw" | "Answer">) => Effect.Effect<void>
  readonly withdrawAll: Effect.Effect<void>
}

const prefixOf = (sessionId: string): string => `${sessionId}\n`
const keyOf = ({ sessionId, requestId }: Ref): string => prefixOf(sessionId) + requestId

/** The requests last as long as the scope. `ready` waits until the client knows the session. */
export const make = Effect.fnUntraced(function* (
  { backend, call }: Services,
  peer: Peer,
  attached: Sessions.Attachment,
  ready: Effect.Effect<void>,
  askAgain: AskAgain,
): Effect.fn.Return<Asks, never, Scope.Scope> {
  const open = yield* FiberMap.make<string>()
  const onePermission = yield* Semaphore.make(1)
  const scope = yield* Effect.scope
  /** The delivery of the latest answer. The next permission request waits for it. */
  let latestAnswer: Fiber.Fiber<void, Backend.BackendError> | undefined

  const openKeys = (): ReadonlyArray<string> => Array.from(open, ([key]) => key).toReversed()
  const withdraw = (keys: ReadonlyArray<string>): Effect.Effect<void> =>
    Effect.forEach(keys, (key) => FiberMap.remove(open, key), { discard: true })

  /**
   * Sends a request, and withdraws it if interrupted. An error from the client gives `undefined`. A closed connection is
   * not the user's answer, so then this never returns.
   */
  const request = <Response>(method: string, params: unknown): Effect.Effect<Response | undefined> =>
    Effect.tryPromise((cancellationSignal) =>
      peer.connection().client.request<Response>(method, params, { cancellationSignal, stopWaitingOnCancel: true }),
    ).pipe(Effect.catch(() => (peer.connection().signal.aborted ? Effect.never : Effect.undefined)))

  /** The request may be reported as settled, and so withdrawn, while the backend is still busy with this call. */
  const deliver = ({ requestId }: Ref, answer: Backend.Answer): Effect.Effect<void, Backend.BackendError> =>
    Effect.suspend(() =>
      attached.answer(requestId, answer).pipe(
        Effect.asVoid,
        Effect.retry({
          schedule: Schedule.exponential("200 millis"),
          times: 3,
          while: ({ reason }) => reason !== "invalid" && reason !== "not-found",
        }),
        peer.runPastDisconnect,
        Fiber.join,
      ),
    )

  /** Sends a request to the client, and then each further request that a response leads to. */
  const exchange = <Response>(method: string, part: Exchange<unknown, Response>): Effect.Effect<Backend.Answer> =>
    Effect.gen(function* () {
      const response = yield* askAgain.untilSeen(request<Response>(method, yield* part.request))
      const next = part.answer(response)
      return next._tag === "AskNext" ? yield* exchange(method, next) : next
    })

  /**
   * Finds the waiting requests that an answer has also settled. The backend's events report them too late, after the
   * next request would have been shown.
   */
  const settledAlong = (
    sessionId: string,
    answer: Backend.Answer,
    waiting: ReadonlyArray<string>,
  ): Effect.Effect<ReadonlyArray<string>> => {
    const isPlain = answer._tag === "Permission" && answer.native === undefined
    const decision = isPlain ? answer.decision : undefined
    if (waiting.length === 0 || decision === "reject") return Effect.succeed(waiting)
    if (decision === "once" || answer._tag === "Reply") return Effect.succeed([])
    return call(backend.snapshot(sessionId, { after: Infinity })).pipe(
      Effect.map(({ events }) => {
        const stillOpen = events.flatMap((event) => ("requestId" in event ? keyOf(event) : []))
        return waiting.filter((key) => !stillOpen.includes(key))
      }),
      Effect.orElseSucceed(() => []),
    )
  }

  const ask = <Response>(
    method: string,
    output: Ref & Exchange<unknown, Response>,
  ): Effect.Effect<void, Backend.BackendError> =>
    Effect.gen(function* () {
      const answer = yield* exchange(method, output)
      const waiting = openKeys().filter((key) => key.startsWith(prefixOf(output.sessionId)) && key !== keyOf(output))
      // This fiber is interrupted once the request is reported as settled, so the remaining work runs in another fiber.
      const settling = yield* deliver(output, answer).pipe(
        Effect.andThen(() => settledAlong(output.sessionId, answer, waiting)),
        Effect.flatMap(withdraw),
        Effect.forkIn(scope, { startImmediately: true }),
      )
      latestAnswer = settling
      yield* Fiber.join(settling)
    }).pipe(
      // The backend is still waiting for an answer. Unless the user is asked again, only a Cancel could end the turn.
      Effect.retry({ times: 2, while: ({ reason }) => reason !== "not-found" }),
      // An invalid answer is treated as no answer, because the turn would otherwise hang.
      Effect.catchIf(
        ({ reason }) => reason === "invalid",
        () => {
          const fallback = output.answer(undefined)
          return deliver(output, fallback._tag === "AskNext" ? { _tag: "Dismiss" } : fallback)
        },
      ),
    )

  const answerDelivered = Effect.suspend(() => (latestAnswer ? Fiber.await(latestAnswer) : Effect.void))

  const start = (ref: Ref, work: Effect.Effect<void, Backend.BackendError>): Effect.Effect<void> =>
    ready.pipe(
      Effect.andThen(work),
      Effect.catch((error) => Effect.logWarning("An answer did not reach the backend", error)),
      Effect.catchDefect((defect) => Effect.logError("A request could not be put to the client", defect)),
      FiberMap.run(open, keyOf(ref), { onlyIfMissing: true, startImmediately: true }),
      Effect.asVoid,
    )

  const askPermission = <Response>(output: Ref & Exchange<unknown, Response>): Effect.Effect<void> =>
    start(output, onePermission.withPermit(Effect.andThen(answerDelivered, ask("session/request_permission", output))))

  return {
    withdrawAll: Effect.suspend(() => withdraw(openKeys())),
    perform: (output) => {
      switch (output._tag) {
        case "AskPermission":
          return askPermission(output)
        case "AskQuestion":
          return start(output, ask("elicitation/create", output))
        case "Answer":
          // A dismissal says that this client cannot ask the question. Another client of the session may be able to.
          return output.answer._tag === "Dismiss"
            ? start(output, attached.pass(output.requestId, output.answer))
            : start(output, deliver(output, output.answer))
        case "Withdraw":
          return FiberMap.remove(open, keyOf(output))
      }
    },
  }
})
