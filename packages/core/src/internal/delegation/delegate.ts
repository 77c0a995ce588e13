/** `Turns.delegate`: runs a child session as part of a command's turn. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as Scope from "effect/Scope"
import type { BackendError } from "../../Backend.ts"
import type { Invocation } from "../../CommandExecutor.ts"
import * as Content from "../../Content.ts"
import type { Intent, UserIntent } from "../../InterruptionIntent.ts"
import type { CycleOutcome } from "../../SessionEvent.ts"
import { Refused, type Request, type Result } from "../../Turn.ts"
import { limitIn } from "../machine/pause.ts"
import { continuation } from "../continuation.ts"
import { waitOutChildLimit } from "../runtime/actions/pause.ts"
import { notStored } from "../runtime/fromConsumers/attachment.ts"
import { type ExecutorTurn, findOpenTurn } from "../runtime/fromConsumers/cycle.ts"
import type { Runtime } from "../runtime/runtime.ts"
import { follow, watchForStop } from "./follow.ts"
import { createChild, type DelegateOptions } from "./createChild.ts"

/** Why the session may start no child now, if there is a reason. */
function refusalOf({ services: { limits }, children, supervisors }: Runtime): Refused | undefined {
  const tooMany = (message: string): Refused => new Refused({ reason: "too-many-sessions", message })
  if ((children.parent?.depth ?? 0) >= limits.childDepth) {
    return tooMany(`Child sessions are nested ${limits.childDepth} deep already, which is the limit childDepth.`)
  }
  if (children.count >= limits.children) {
    return tooMany(`${limits.children} child sessions are at work already, which is the limit children.`)
  }
  const message = supervisors.refusal()
  return message === undefined ? undefined : new Refused({ reason: "blocked", message })
}

/** One call of `delegate`, as the caller and the fiber that runs the child share it. */
interface Call {
  readonly request: Request & { readonly messageId: string }
  readonly options: DelegateOptions
  /** Completes when the child is to be stopped. */
  readonly stop: Deferred.Deferred<UserIntent>
  /** True from the moment at which the child's prompt may reach the backend. */
  isSubmitted: boolean
}

const stoppedWith = ({ request }: Call, intent: Intent): Result => ({
  turnId: request.messageId,
  outcome: { _tag: "Stopped", intent },
})

const failedWith = ({ reason: code, message }: Refused | BackendError): CycleOutcome => ({
  _tag: "Failed",
  failure: { code, message },
})

/** Runs a child from its creation until it is over. Only the end of the parent's runtime interrupts this. */
const runChild = Effect.fnUntraced(function* ({ runtime, turn, signal }: ExecutorTurn, call: Call) {
  const { stop } = call
  const afterMark = runtime.machine.state.latestStart
  yield* watchForStop(runtime, stop)
  const { id: sessionId, title } = yield* createChild(runtime, call.options)
  const entry = { sessionId, title, turnId: turn.id, afterMark }
  yield* Effect.mapError(runtime.children.add(entry), notStored)
  const { attachment, finish } = yield* Effect.tapError(follow(runtime, entry), (error) =>
    runtime.children.update({ ...entry, outcome: failedWith(error) }),
  )

  const send = Effect.fnUntraced(function* (request: Request) {
    if (yield* Deferred.isDone(stop)) return stoppedWith(call, yield* Deferred.await(stop))
    if (signal.reason) return stoppedWith(call, signal.reason.intent)
    call.isSubmitted = true
    const handle = yield* attachment.submit(request)
    const passOnStop = Effect.flatMap(Deferred.await(stop), (intent) =>
      intent === "request-cancel" ? handle.cancel : attachment.stop(intent),
    )
    return yield* Effect.raceFirst(handle.result, Effect.andThen(passOnStop, Effect.never))
  })
  // At a usage limit the parent pauses for its child, so that the user sees the pause and can end it.
  const prompt = Effect.gen(function* () {
    for (let result = yield* send(call.request); ; result = yield* send({ content: continuation })) {
      const limit = limitIn(result.outcome)
      if (!limit) return result
      const stopped = Effect.as(Deferred.await(stop), true)
      if (!(yield* Effect.raceFirst(waitOutChildLimit(runtime, turn, limit), stopped))) return result
      if (runtime.turn !== turn) return stoppedWith(call, "disconnect")
      if (turn.isStopped) return stoppedWith(call, yield* Deferred.await(stop))
    }
  })
  return yield* prompt.pipe(
    Effect.tapError((error) => finish(failedWith(error))),
    Effect.tap(({ outcome }) => finish(outcome)),
  )
}, Effect.scoped)

/** Waits until the executor's signal aborts, and gives the intent. */
const abortOf = ({ signal }: ExecutorTurn): Effect.Effect<Intent> =>
  Effect.callback((resume) => {
    const onAbort = (): void => signal.reason && resume(Effect.succeed(signal.reason.intent))
    signal.addEventListener("abort", onAbort)
    onAbort()
    return Effect.sync(() => signal.removeEventListener("abort", onAbort))
  })

/** Starts a child session, and gives the result of its one turn. */
export const delegate = Effect.fnUntraced(function* (
  invocation: Invocation,
  content: Content.Input,
  options: DelegateOptions = {},
): Effect.fn.Return<Result, Refused | BackendError> {
  const executorTurn = yield* findOpenTurn(invocation)
  const { runtime, signal } = executorTurn
  const refusal = refusalOf(runtime)
  if (refusal) return yield* refusal

  const { command } = options
  const request = { messageId: crypto.randomUUID(), content: Content.from(content), ...(command && { command }) }
  const call: Call = { request, options, stop: Deferred.makeUnsafe(), isSubmitted: false }
  const release = runtime.children.reserve()
  // The child belongs to the parent's runtime, which can therefore still show it and stop it after a disconnect.
  const running = runtime.fork(Effect.withParentSpan(runChild(executorTurn, call), executorTurn.turn.span))
  running.addObserver(release)

  const result = Effect.flatMap(Fiber.await(running), (exit) =>
    Exit.hasInterrupts(exit) ? Effect.succeed(stoppedWith(call, "disconnect")) : exit,
  )
  /** Stops the child, and waits for it unless nothing has been sent. A disconnect leaves the child's work alone. */
  const stopWith = (intent: Intent): Effect.Effect<Result, Refused | BackendError> =>
    Effect.suspend(() => {
      if (intent !== "disconnect") Deferred.doneUnsafe(call.stop, Effect.succeed(intent))
      return intent !== "disconnect" && call.isSubmitted ? result : Effect.succeed(stoppedWith(call, intent))
    })

  // The call's scope closes when the call ends or is interrupted, and at the latest when the executor's scope does.
  const scope = yield* Scope.fork(executorTurn.scope)
  yield* Scope.addFinalizer(
    scope,
    Effect.suspend(() => Effect.ignore(stopWith(signal.reason?.intent ?? "cancel"))),
  )
  return yield* Effect.raceFirst(result, Effect.flatMap(abortOf(executorTurn), stopWith)).pipe(
    Effect.interruptible,
    Effect.ensuring(Scope.close(scope, Exit.void)),
  )
}, Effect.uninterruptible)
