/** The calls that a host makes on an open session, checked and turned into the machine's inputs. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Content from "../../Content.ts"
import type { Subscription } from "../../SessionEvents.ts"
import { type Busy, Refused, type Request, type Result } from "../../Turn.ts"
import type { Handle, Queue, Session, State, Turns } from "../../Turns.ts"
import { isReserved } from "../boundaries.ts"
import { takesSteers, turnOf, type Waiting } from "../machine/model.ts"
import type { Interpreter } from "./interpreter.ts"
import type { Observer } from "./observer.ts"

function sizeOf({ content, command }: Request): number {
  const size = (block: Content.Content): number => {
    if (block._tag === "Link") return block.uri.length
    return block._tag === "Media" ? block.data.length : block.text.length
  }
  return Content.from(content).reduce((sum, block) => sum + size(block), command?.text.length ?? 0)
}

function undelivered({ state }: Interpreter): ReadonlyArray<string> {
  const turn = turnOf(state)
  return turn ? [...turn.unsent, ...turn.pending] : []
}

/** The characters in the unanswered prompts and undelivered steers, less the prompt that an edit replaces. */
function held(interpreter: Interpreter, replaced?: string): number {
  const { submitted, live, state } = interpreter
  let size = 0
  for (const [turnId, { request }] of submitted) if (turnId !== replaced) size += sizeOf(request)
  for (const inputId of undelivered(interpreter)) {
    if (inputId !== turnOf(state)?.opener) size += sizeOf({ content: live?.outgoing.get(inputId)?.content ?? [] })
  }
  return size
}

/** Refuses a message for a closed session, or one past a limit. `waiting` and `others` measure those ahead of it. */
function check(
  { state, services }: Interpreter,
  request: Request,
  waiting: number,
  others: number,
): Effect.Effect<void, Refused> {
  const { promptSize, queueLength, queueSize } = services.limits
  const refuse = (reason: Refused["reason"], message: string) => Effect.fail(new Refused({ reason, message }))
  if (state.closed) return refuse("closed", "The session is closed. Open it again.")
  const size = sizeOf(request)
  if (size > promptSize) {
    return refuse("too-large", `The message has ${size} characters, and the limit is ${promptSize}. Send less at once.`)
  }
  if (others > 0 && others + size > queueSize) {
    const total = `This session's waiting messages would have ${others + size} characters`
    return refuse("queue-full", `${total}, and the limit is ${queueSize}. Wait, or cancel some.`)
  }
  if (waiting < queueLength) return Effect.void
  return refuse("queue-full", `${queueLength} messages are already waiting in this session. Wait, or cancel some.`)
}

const waitingFor = ({ services, info }: Interpreter, id: string, { command }: Request): Waiting =>
  command ? { _tag: "Command", id } : { _tag: "Prompt", id, inputId: services.backend.inputId(info.id, id) }

function makeQueue(interpreter: Interpreter): Queue {
  const list = () =>
    interpreter.state.queue.flatMap(({ id }) => {
      const submitted = interpreter.submitted.get(id)
      return submitted ? [{ turnId: id, submitted }] : []
    })
  const find = (turnId: string) =>
    Effect.suspend(() => {
      const found = list().find((entry) => entry.turnId === turnId)
      if (found) return Effect.succeed(found.submitted)
      const message = `Turn ${turnId} is not in the queue. It may have started, or been cancelled.`
      return Effect.fail(new Refused({ reason: "not-queued", message }))
    })
  return {
    list: Effect.sync(() => list().map(({ turnId, submitted }) => ({ turnId, request: submitted.request }))),
    cancel: (id) => Effect.map(find(id), () => interpreter.dispatch({ _tag: "CancelRequest", id })),
    move: (id, index) => Effect.map(find(id), () => interpreter.dispatch({ _tag: "Move", id, index })),
    edit: (id, request) =>
      Effect.suspend(() => check(interpreter, request, 0, held(interpreter, id))).pipe(
        Effect.andThen(find(id)),
        Effect.map((submitted) => {
          submitted.request = { ...request, messageId: submitted.request.messageId }
          interpreter.dispatch({ _tag: "Replace", waiting: waitingFor(interpreter, id, request) })
        }),
      ),
  }
}

export function makeSession(interpreter: Interpreter, observer: Observer, subscription: Subscription): Session {
  const { info, services, feed } = interpreter

  const submit = Effect.fnUntraced(function* (request: Request): Effect.fn.Return<Handle, Refused> {
    const parent = Option.getOrUndefined(yield* Effect.option(Effect.currentParentSpan))
    const turnId = request.messageId ?? crypto.randomUUID()
    if (isReserved(turnId)) {
      const message = `Ids that begin with "wake:" or "at:" name the library's own turns. Choose another than "${turnId}".`
      return yield* new Refused({ reason: "reserved-id", message })
    }
    const known = interpreter.results.get(turnId)
    if (known) return { turnId, result: Effect.as(feed.drained, known), cancel: Effect.void }
    if (!interpreter.submitted.has(turnId)) {
      yield* check(interpreter, request, interpreter.state.queue.length, held(interpreter))
    }
    const earlier = interpreter.submitted.get(turnId)
    const submitted = earlier ?? { request, result: Deferred.makeUnsafe<Result>(), parent }
    if (!earlier) {
      interpreter.submitted.set(turnId, submitted)
      interpreter.dispatch({ _tag: "Enqueue", waiting: waitingFor(interpreter, turnId, request) })
    }
    const cancel = Effect.sync(() => {
      if (interpreter.submitted.get(turnId) === submitted) interpreter.dispatch({ _tag: "CancelRequest", id: turnId })
    })
    return { turnId, result: Deferred.await(submitted.result), cancel }
  })

  const steer: Session["steer"] = Effect.fnUntraced(function* (message) {
    const inputId = services.backend.inputId(info.id, message.messageId ?? crypto.randomUUID())
    const retry = interpreter.steered.has(inputId) || interpreter.live?.outgoing.has(inputId)
    yield* check(interpreter, message, retry ? 0 : undelivered(interpreter).length, retry ? 0 : held(interpreter))
    const earlier = interpreter.steered.get(inputId)
    if (earlier !== undefined) return { _tag: "Injected", turnId: earlier } as const
    const { live } = interpreter
    if (!live || !takesSteers(interpreter.state)) return { _tag: "NoTurn" } as const
    let outgoing = live.outgoing.get(inputId)
    if (!outgoing) {
      outgoing = live.offer(inputId, Content.from(message.content))
      interpreter.dispatch({ _tag: "Steer", inputId })
    }
    yield* Deferred.await(outgoing.accepted)
    return { _tag: "Injected", turnId: live.id } as const
  })

  return {
    info,
    state: Effect.sync((): State => {
      const { live } = interpreter
      if (!live) return { _tag: "Idle" }
      const working = observer.waiting ? "Waiting" : "Running"
      return { _tag: live.stopping ? "Stopping" : working, turnId: live.id, kind: live.kind }
    }),
    submit,
    prompt: (request) => Effect.flatMap(submit(request), ({ result }) => result),
    steer,
    stop: (intent) =>
      Effect.suspend(() => {
        if (!interpreter.state.closed) interpreter.dispatch({ _tag: "Stop", intent })
        return interpreter.rested
      }),
    queue: makeQueue(interpreter),
    replay: subscription.replay,
  }
}

type Gate = Parameters<Parameters<Turns["Service"]["exclusive"]>[1]>[0]

/** Runs `cut` behind an open session's gate. */
export const behindGate = <A, E, R>(
  interpreter: Interpreter,
  cut: (gate: Gate) => Effect.Effect<A, E, R>,
): Effect.Effect<A, E | Busy, R> =>
  Effect.uninterruptibleMask((restore) => {
    const id = crypto.randomUUID()
    const granted = Deferred.makeUnsafe<void, Busy>()
    let staged = false
    interpreter.cuts.set(id, granted)
    interpreter.dispatch({ _tag: "Enqueue", waiting: { _tag: "Cut", id } })
    const run = Effect.suspend(() => {
      // A message that the cut removes may be sent anew. The backend still knows those that stay.
      interpreter.results.clear()
      interpreter.steered.clear()
      return cut({ leftStaged: Effect.sync(() => void (staged = true)) })
    })
    return restore(Effect.andThen(Deferred.await(granted), run)).pipe(
      Effect.ensuring(
        Effect.sync(() => {
          interpreter.cuts.delete(id)
          interpreter.dispatch({ _tag: "CutOver", id, staged })
        }),
      ),
    )
  })
