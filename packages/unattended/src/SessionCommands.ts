/**
 * The commands `/bg`, `/steer`, `/stop` and `/status`, for editors that cannot send a steer, or that have no Stop button
 * while no prompt is open. Each answers at once, and gives way to any other command of the same name.
 */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import type { CommandExecutor, Invocation, RespondOptions } from "@acp-lifetime/core/CommandExecutor"
import { quote, registerResponding, requestFor, withLifespan } from "./internal/commands.ts"
import { followSessions } from "./internal/follow.ts"
import { causeOf } from "@acp-lifetime/core/Work"
import { makeStatus, watch, type Watched, watchedUpdates } from "./internal/status.ts"
import { tiedTo } from "@acp-lifetime/shared/tiedTo"
import { Sessions } from "@acp-lifetime/core/Sessions"
import type { Refused, Request } from "@acp-lifetime/core/Turn"

/** How long an answer waits for the backend before it says that the work is still under way. */
const patience = "500 millis"

/** Submits a turn that no open prompt waits for. If the turn fails, a remark tells the user. */
const submitUnwatched = Effect.fnUntraced(function* ({ session, scope }: Watched, request: Request) {
  const { result } = yield* session.submit(request)
  const report = Effect.flatMap(result, ({ outcome }) =>
    outcome._tag === "Failed" ? session.remark(`${quote(request)} failed. ${causeOf(outcome.failure)}`) : Effect.void,
  )
  yield* Effect.forkIn(report, scope)
})

const background = Effect.fnUntraced(function* (watched: Watched, invocation: Invocation, options: RespondOptions) {
  const text = invocation.text.trim()
  if (text === "") return "Nothing was started. `/bg` takes a prompt or a command, as in `/bg fix the tests`."
  const request = requestFor(text, invocation, options)
  if (Result.isFailure(request)) return `Nothing was started. ${request.failure}`
  const isIdle = (yield* watched.session.state)._tag === "Idle"
  yield* submitUnwatched(watched, { ...request.success, unattended: true })
  const reply = `${isIdle ? "Running" : "Queued to run"} in the background. \`/steer\` adds to it, and \`/stop\` stops it.`
  return withLifespan(watched.session, "The work", reply)
})

/** Gives the effect's answer if it comes soon. Otherwise it gives `meanwhile`, and a late error becomes a remark. */
const soonOr = Effect.fnUntraced(function* <E extends { readonly message: string }>(
  { session, scope }: Watched,
  effect: Effect.Effect<string, E>,
  meanwhile: string,
): Effect.fn.Return<string, E> {
  const fiber = yield* Effect.forkIn(effect, scope, { startImmediately: true })
  const answer = yield* Effect.timeoutOption(Fiber.join(fiber), patience)
  if (Option.isSome(answer)) return answer.value
  yield* Effect.forkIn(
    Effect.catch(Fiber.join(fiber), ({ message }) => session.remark(message)),
    scope,
  )
  return meanwhile
})

const steer = (
  watched: Watched,
  invocation: Invocation,
  options: RespondOptions,
): Effect.Effect<string, { message: string }> => {
  const text = invocation.text.trim()
  if (text === "") return Effect.succeed("Nothing was sent. `/steer` takes a message, as in `/steer use pnpm`.")
  const request = requestFor(text, invocation, options)
  if (Result.isFailure(request)) return Effect.succeed(`Nothing was sent. ${request.failure}`)
  const { content, command } = request.success
  if (command) {
    return Effect.succeed(`Nothing was sent. A command cannot join a turn, but \`/bg /${command.name}\` queues it.`)
  }
  const send = Effect.gen(function* () {
    if ((yield* watched.session.steer({ content }))._tag === "Injected") return "Added to the running turn."
    // An editor may hold the message back until the turn has ended, so the message becomes a turn of its own.
    yield* submitUnwatched(watched, { content })
    return "No turn was running, so the message runs as a turn of its own."
  })
  const explained = Effect.mapError(send, ({ message }) => ({ message: `The message was not added. ${message}` }))
  return soonOr(watched, explained, "Adding it to the running turn.")
}

const stop = Effect.fnUntraced(function* (watched: Watched) {
  const { session } = watched
  const wasIdle = (yield* session.state)._tag === "Idle"
  const stopped = Effect.map(session.stop("cancel"), () => {
    const left = session.subagents.size > 0 && wasIdle ? " Subagents in the background go on." : ""
    return `${wasIdle ? "No turn was running." : "Stopped."}${left}`
  })
  return yield* soonOr(watched, stopped, "Stopping.")
})

const make = Effect.gen(function* () {
  const find = yield* followSessions({ only: watchedUpdates }, watch)
  const status = yield* makeStatus
  const inSession =
    <E>(respond: (watched: Watched, invocation: Invocation, options: RespondOptions) => Effect.Effect<string, E>) =>
    (invocation: Invocation, options: RespondOptions): Effect.Effect<string, E | Refused> =>
      Effect.flatMap(find(invocation.sessionId), (watched) => respond(watched, invocation, options))

  yield* registerResponding({
    name: "bg",
    description: "Run a prompt or command without keeping the editor waiting",
    hint: "prompt",
    respond: inSession(background),
  })
  yield* registerResponding({
    name: "steer",
    description: "Add a message to the running turn",
    hint: "message",
    respond: inSession(steer),
  })
  yield* registerResponding({
    name: "stop",
    description: "Cancel the running turn and the queue, end loops and pause the goal",
    respond: inSession(stop),
  })
  yield* registerResponding({
    name: "status",
    description: "Show what runs, waits and is scheduled, and what it has cost",
    respond: inSession(status),
  })
})

/** Registers the four commands. `/status` tells of `Loops`, `Budgets` and `Goals` if the host has those Layers. */
export const layer: Layer.Layer<never, never, Sessions | CommandExecutor> = Layer.effectDiscard(make).pipe(
  tiedTo(Sessions),
)
