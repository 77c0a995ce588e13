/** A command's turn: its executor's run, drained by the turn's end, and the cycles that a host's executor asks for. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { BackendError } from "../../Backend.ts"
import type { Command, CommandFailed, Invocation } from "../../CommandExecutor.ts"
import * as Content from "../../Content.ts"
import type { CycleOutcome, Failure } from "../../SessionEvent.ts"
import { Refused } from "../../Turn.ts"
import { entries } from "../boundaries.ts"
import { toEffect } from "../callback.ts"
import { failureOf, retried, within } from "../calls.ts"
import type { Input } from "../machine/model.ts"
import type { Interpreter } from "./interpreter.ts"
import type { LiveTurn } from "./live.ts"
import { admit } from "./requests.ts"

interface Caller {
  readonly interpreter: Interpreter
  readonly live: LiveTurn
  readonly command: Command
  readonly signal: AbortSignal
  /** No cycle that it is still to hear of has ended by this mark. */
  mark: number
}

const callers = new WeakMap<Invocation, Caller>()

const failureOfRun = ({ message, cause }: CommandFailed): Failure =>
  cause instanceof BackendError && cause.reason !== "failed" ? failureOf(cause) : { code: "command", message }

/** The command as the backend runs it. */
function remoteCommand({ services, info }: Interpreter, live: LiveTurn, name: string): Command {
  const { commands } = services
  live.remote = commands !== undefined
  return {
    name,
    execute: ({ text, attachments = [] }) =>
      commands?.run(info, { name, text, attachments, turnId: live.id }) ??
      Effect.fail(new BackendError({ reason: "not-found", message: `There is no command named ${name}.` })),
  }
}

/** Whether the history already holds a message of this turn, which then is a retry of one from before a restart. */
const hasRun = ({ services, info }: Interpreter, turnId: string): Effect.Effect<boolean, BackendError> =>
  retried(services.backend.snapshot(info.id, { after: 0 })).pipe(
    within(services.limits.callDeadline, "read the session"),
    Effect.map(({ events }) => entries(info.id, events).some((entry) => entry.turnId === turnId)),
  )

export const runCommand = Effect.fnUntraced(function* (
  interpreter: Interpreter,
  live: LiveTurn,
  name: string,
  invocation: Invocation,
  reply: (input: Input) => void,
): Effect.fn.Return<void> {
  const { executor } = interpreter.services
  const command = (yield* executor.list).find((it) => it.name === name) ?? remoteCommand(interpreter, live, name)
  const execute: Command["execute"] = (_, options) => {
    callers.set(invocation, { interpreter, live, command, signal: options.signal, mark: 0 })
    if (interpreter.submitted.get(live.id)?.request.messageId === undefined) return command.execute(invocation, options)
    return Effect.flatMap(hasRun(interpreter, live.id), (retry) =>
      retry ? Effect.void : toEffect(command.execute(invocation, options)),
    )
  }
  const drain = (failure: CommandFailed | undefined): Effect.Effect<void> =>
    Effect.suspend(() => {
      live.returned = true
      reply({ _tag: "Returned", failure: failure && failureOfRun(failure) })
      return Deferred.await(live.ended)
    })
  // The failure has become the turn's outcome by way of `drain`.
  yield* Effect.ignore(executor.run({ ...command, execute }, invocation, { drain }))
})

/** A cycle for a command that has outlived its session's consumer. Admitting the input again is harmless. */
const detachedCycle = Effect.fnUntraced(function* (
  caller: Caller,
  inputId: string,
  content: ReadonlyArray<Content.Content>,
): Effect.fn.Return<CycleOutcome, BackendError> {
  const { services, info } = caller.interpreter
  yield* admit(services, { sessionId: info.id, inputId, turnId: caller.live.id, content })
  yield* retried(services.backend.barrier(info.id))
  const { events, ended } = yield* retried(services.backend.snapshot(info.id, { after: caller.mark }))
  caller.mark = ended
  const read = events.findIndex((event) => event._tag === "InputDelivered" && event.inputId === inputId)
  const end = read < 0 ? undefined : events.slice(read).find((event) => event._tag === "CycleEnded")
  return end?.outcome ?? { _tag: "Interrupted", reason: "user" }
})

export const cycle = Effect.fnUntraced(function* (
  invocation: Invocation,
  input: Content.Input,
): Effect.fn.Return<CycleOutcome, Refused | BackendError> {
  const caller = callers.get(invocation)
  if (!caller) return yield* new Refused({ reason: "closed", message: "Pass the invocation that `execute` was given." })
  const { interpreter, live, command } = caller
  const content = Content.from(input)
  const inputId = interpreter.services.backend.inputId(interpreter.info.id, crypto.randomUUID())
  const attached = (): boolean => interpreter.live === live && !live.stopping
  if (attached()) {
    const { accepted, read } = live.offer(inputId, content)
    interpreter.dispatch({ _tag: "Steer", inputId })
    yield* Effect.catchIf(Deferred.await(accepted), attached, Effect.fail, () => Effect.void)
    const outcome = yield* Deferred.await(read)
    if (outcome) return outcome
    if (attached()) return { _tag: "Interrupted", reason: "user" }
  }
  if (command.onDisconnect === "continue" && !live.returned && !caller.signal.aborted) {
    return yield* detachedCycle(caller, inputId, content)
  }
  return yield* new Refused({ reason: "closed", message: "The command's turn has been stopped, or is over." })
})
