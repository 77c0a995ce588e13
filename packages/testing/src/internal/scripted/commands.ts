/** Commands whose executors run inside the scripted backend, as a plugin's do. */
import { Backend, type InterruptionIntent, type SessionEvent } from "@acp-lifetime/core"
import { type InProcessBackend } from "@acp-lifetime/model"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import type { RemoteCommand, RemoteRun } from "./types.ts"

type Event = SessionEvent.SessionEvent

export interface Commands {
  readonly service: Backend.BackendCommands["Service"]
  readonly register: (command: RemoteCommand) => Effect.Effect<void>
  /** The host has spoken again, which lifts the session's fence. */
  readonly unfence: (sessionId: string) => void
  /** A session's whole history, with a `CommandRan` for each command that sent no input. */
  readonly withSilentRuns: (sessionId: string, snapshot: Backend.Snapshot) => ReadonlyArray<Event>
  /** Gives a fork the commands of its source that sent no input. */
  readonly forked: (sourceId: string, forkId: string) => void
}

interface Run {
  readonly turnId: string
  readonly command: SessionEvent.TypedCommand
  readonly after: number
  sentInput: boolean
}

interface Running {
  readonly sessionId: string
  readonly hears: boolean
  readonly stop: (intent: InterruptionIntent.Intent) => void
}

export const makeCommands = Effect.fnUntraced(function* (
  backend: Backend.Backend["Service"],
  host: InProcessBackend.InProcessBackend["Service"],
  canFence: boolean,
): Effect.fn.Return<Commands, never, Scope.Scope> {
  const scope = yield* Effect.scope
  const commands = new Map<string, RemoteCommand>()
  const running = new Set<Running>()
  const fenced = new Set<string>()
  /** The turn of each session's latest run, and one whose stop got here before its run did. */
  const latest = new Map<string, string>()
  const overtaken = new Map<string, string>()
  /** Each session's runs, with the mark of the last cycle end before each, or 0. A fork keeps those marks. */
  const runs = new Map<string, ReadonlyArray<Run>>()

  const run: Commands["service"]["run"] = Effect.fnUntraced(function* ({ id: sessionId }, call) {
    const command = commands.get(call.name)
    if (!command)
      return yield* new Backend.BackendError({ reason: "not-found", message: `There is no command "${call.name}".` })
    const stopped = overtaken.get(sessionId) === call.turnId
    overtaken.delete(sessionId)
    latest.set(sessionId, call.turnId)
    if (stopped && command.onStop !== "ignore") return
    if (!stopped) fenced.delete(sessionId)
    let intent: InterruptionIntent.Intent | undefined
    const sender = { turnId: call.turnId, command: { name: call.name, text: call.text } }
    const { events } = yield* backend.snapshot(sessionId, { after: 0 })
    const after = events.findLast((event) => event._tag === "CycleEnded")?.at ?? 0
    const record: Run = { ...sender, after, sentInput: false }
    runs.set(sessionId, [...(runs.get(sessionId) ?? []), record])

    const admit: RemoteRun["admit"] = Effect.fnUntraced(function* (content, options) {
      if (fenced.has(sessionId))
        return yield* new Backend.BackendError({ reason: "failed", message: "The command was stopped by the user." })
      record.sentInput = true
      return yield* host.post(sessionId, content, { origin: "user", ...sender, ...options })
    })
    const wait = Effect.asVoid(backend.barrier(sessionId))
    const context: RemoteRun = {
      sessionId,
      text: call.text,
      attachments: call.attachments,
      admit,
      wait,
      cycle: (content) => Effect.andThen(admit(content), wait),
      intent: Effect.sync(() => intent),
    }

    const fiber = yield* Effect.forkIn(
      Effect.suspend(() => command.execute(context)),
      scope,
    )
    const hears = command.onStop !== "ignore"
    const entry: Running = {
      sessionId,
      hears,
      stop: (given) => {
        if (!hears || intent) return
        intent = given
        fiber.interruptUnsafe()
      },
    }
    running.add(entry)
    fiber.addObserver(() => running.delete(entry))

    const exit = yield* Fiber.await(fiber).pipe(Effect.onInterrupt(() => Effect.sync(() => entry.stop("disconnect"))))
    if (exit._tag === "Success" || Cause.hasInterruptsOnly(exit.cause)) return
    const error = Cause.squash(exit.cause)
    const message = error instanceof Error ? error.message : String(error)
    return yield* new Backend.BackendError({ reason: "failed", message })
  })

  return {
    service: {
      list: () =>
        Effect.sync(() =>
          Array.from(commands.values(), ({ name, description, hint }) => ({ name, description, hint })),
        ),
      run,
      announce: ({ id }, { intent, fence, turnId }) =>
        Effect.sync(() => {
          if (fence && turnId !== undefined && turnId !== latest.get(id)) overtaken.set(id, turnId)
          const hearers = [...running].filter((entry) => entry.sessionId === id && entry.hears)
          for (const entry of hearers) entry.stop(intent)
          if (hearers.length === 0 && fence && canFence) fenced.add(id)
          return { heard: hearers.length > 0 }
        }),
    },
    register: (command) =>
      Effect.suspend(() => {
        commands.set(command.name, command)
        return host.publish({ _tag: "CatalogChanged" })
      }),
    unfence: (sessionId) => void fenced.delete(sessionId),
    withSilentRuns: (sessionId, { events, omittedUntil = 0 }) => {
      const silent = (runs.get(sessionId) ?? []).filter(({ sentInput }) => !sentInput)
      const ranAfter = (mark: number): ReadonlyArray<Event> =>
        silent
          .filter(({ after }) => after === mark)
          .map(({ turnId, command }) => ({ _tag: "CommandRan", sessionId, turnId, command }))
      return [
        ...ranAfter(omittedUntil),
        ...events.flatMap((event) => (event._tag === "CycleEnded" ? [event, ...ranAfter(event.at)] : [event])),
      ]
    },
    forked: (sourceId, forkId) => void runs.set(forkId, runs.get(sourceId) ?? []),
  }
})
