/** Gives a session to another launch, and serves a session whose launch the host has lost. */
import { type Agents, Backend, Journal, Presence, Sessions } from "@acp-lifetime/core"
import { type Choice, type Control, controlOf, type StoredSession } from "@acp-lifetime/core/AgentChoice"
import { Unattended } from "@acp-lifetime/unattended"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { findOrMake, type Inbox } from "../../Inbox.ts"
import { Launches } from "../../Launches.ts"
import { CurrentPlace, isInside, type Place } from "../launches/launch.ts"
import { type State, stateKey } from "../launches/state.ts"
import { defaultAgent, howToGoOn, type LaunchTable } from "../launches/table.ts"

type Call<A = void, R = never> = Effect.Effect<A, Backend.BackendError, R>

/** A runtime that has no attachment and no work ends at once, unless its agent is slow to say that it is idle. */
const runtimeEndDeadline = "2 seconds"

/**
 * An earlier release did not record which wrapped agent a session is on, and only that session's editor knows. Any wrapped
 * agent's backend can read it from the store, which starts no process.
 */
const unrecordedAgent = ["unknown agent"]

const onlyInEditor = (cause: string): string =>
  `The host cannot start this session's agent by itself, because ${cause}. Open the session in your editor.`

const notRecorded = (sessionId: string, { reason, message }: Backend.BackendError): Backend.BackendError =>
  new Backend.BackendError({
    reason: "not-found",
    message:
      `The host has no agent for the session ${sessionId}. If the id is right, open the session in your editor once.` +
      (reason === "not-found" ? "" : ` OpenCode could not be asked for it. ${message}`),
  })

/** A session whose launch is lost. `agent` is undefined for a wrapped agent that was not recorded. */
type Lost = StoredSession & { readonly agent: Agents.Agent | undefined }

export class Handover {
  readonly control: Control
  readonly table: LaunchTable
  /** The sessions whose stored work has no runtime. */
  readonly storedWork: Effect.Effect<ReadonlyArray<string>>
  readonly #inbox: Inbox["Service"]
  readonly #state: State
  readonly #sessions: Sessions.Sessions["Service"]

  constructor(state: State, sessions: Sessions.Sessions["Service"], inbox: Inbox["Service"]) {
    this.storedWork = inbox.storedWork
    this.#inbox = inbox
    this.control = controlOf(sessions)!
    this.table = state.table
    this.#state = state
    this.#sessions = sessions
  }

  /** Runs `effect` while the session is given to no other launch. */
  locked<A, E, R>(sessionId: string, effect: Effect.Effect<A, E, R>): Effect.Effect<A, E, R> {
    return this.#state.locked(sessionId, effect)
  }

  /** Whether the caller cannot attach to the session, because neither the host nor the caller has its launch. */
  isLost(sessionId: string): Call<boolean> {
    return Effect.gen({ self: this }, function* () {
      if (this.control.inUseOn(sessionId)) return false
      return !(yield* this.table.find(yield* this.control.ownerOf(sessionId)))
    })
  }

  /**
   * Until the scope closes, one of the session's attachments counts as a watcher. A watcher does not keep a session on its
   * launch: `leave` is run to end the attachment, and the watcher can attach again once `locked` lets it.
   */
  watch(sessionId: string, leave: Effect.Effect<void>): Effect.Effect<void, never, Scope.Scope> {
    return Effect.asVoid(
      Effect.acquireRelease(
        Effect.sync(() => this.#state.watchers.add(sessionId, leave)),
        (remove) => Effect.sync(remove),
      ),
    )
  }

  #dismissWatchers(sessionId: string): Effect.Effect<void> {
    return Effect.all([...this.#state.watchers.get(sessionId)], { concurrency: "unbounded", discard: true })
  }

  /** Whether the session has no work, and no attachment but watchers. */
  isAtRest(sessionId: string): Effect.Effect<boolean> {
    return Effect.map(
      this.control.statusOf(sessionId),
      (status) => !status || (!status.working && status.attachments <= this.#state.watchers.get(sessionId).size),
    )
  }

  /** Gives a session at rest to this agent, and says whether that has worked. Call it inside `locked`. */
  give(session: Pick<Backend.SessionInfo, "id" | "directory">, choice: Choice): Call<boolean> {
    return Effect.gen({ self: this }, function* () {
      if (yield* this.control.assign(session, choice)) return true
      if (!(yield* this.isAtRest(session.id))) return false
      yield* this.#dismissWatchers(session.id)
      yield* Effect.timeoutOption(this.control.untilUnused(session.id), runtimeEndDeadline)
      return yield* this.control.assign(session, choice)
    })
  }

  /** Describes a session whose launch is lost. It starts an agent only if the journal and the inbox do not know enough. */
  describe(sessionId: string): Call<Pick<Backend.SessionInfo, "directory" | "title"> & Pick<Lost, "agent">> {
    return Effect.gen({ self: this }, function* () {
      const owner = yield* this.control.ownerOf(sessionId)
      const entry = (yield* this.#inbox.list).find((each) => each.sessionId === sessionId && each.directory !== "")
      if (owner && entry) return { directory: entry.directory, title: entry.title, agent: owner.agent }
      const { info, agent } = yield* this.read(sessionId, 1)
      return { directory: info.directory, title: info.title, agent }
    })
  }

  /** Reads a session whose launch is lost. */
  read(sessionId: string, lastTurns?: number): Call<Lost> {
    return Effect.gen({ self: this }, function* () {
      const place = yield* CurrentPlace
      const readAs = (agent: Agents.Agent | undefined): Call<Lost> =>
        this.control
          .read(
            sessionId,
            (owner) => this.table.readerFor(owner ?? { agent: agent ?? unrecordedAgent }, place),
            lastTurns,
          )
          .pipe(Effect.map((stored) => ({ ...stored, agent })))
      const owner = yield* this.control.ownerOf(sessionId)
      if (owner) return yield* readAs(owner.agent)
      return yield* readAs(undefined).pipe(
        Effect.catch(() => readAs(defaultAgent)),
        Effect.mapError((error) => notRecorded(sessionId, error)),
      )
    })
  }

  /** Gives a session whose launch is lost the variables of `place`, if that is inside its directory. Call it inside `locked`. */
  revive(sessionId: string, place: Place | undefined): Call {
    return Effect.gen({ self: this }, function* () {
      if (!(yield* this.isLost(sessionId))) return
      const owner = yield* this.control.ownerOf(sessionId)
      const { agent, directory } =
        owner?.directory === undefined ? yield* this.describe(sessionId) : { ...owner, directory: owner.directory }
      const refusal = (message: string) => new Backend.BackendError({ reason: "unavailable", message })
      if (!agent) return yield* refusal(onlyInEditor("an earlier release did not record its command"))
      if (!place || !isInside(directory, place.cwd)) return yield* refusal(howToGoOn(directory))
      const launch = this.table.withVariablesOf(place, owner, directory)
      if (!launch) {
        return yield* refusal(
          onlyInEditor("its command had a secret that is in no variable here, or its program is gone"),
        )
      }
      const choice = this.table.learn(launch)
      if (yield* this.control.assign({ id: sessionId, directory }, choice)) this.table.noteProject(choice, directory)
    })
  }

  /** Lets the stored work go on whose launch the host or the caller has. */
  resume(): Effect.Effect<void> {
    const resumeOne = (sessionId: string): Effect.Effect<void> =>
      Effect.gen({ self: this }, function* () {
        // Work that has no recorded launch is nobody's until a client asks for that session.
        if (!(yield* this.control.ownerOf(sessionId))?.launch || (yield* this.isLost(sessionId))) return
        yield* this.locked(sessionId, this.#sessions.attach(sessionId))
      }).pipe(
        Effect.scoped,
        Effect.provideService(Presence.Current, Presence.absent),
        Effect.catch(({ message }) => Effect.logWarning(`Stored work could not go on. ${message}`)),
      )
    return Effect.flatMap(this.storedWork, (sessionIds) =>
      Effect.forEach(sessionIds, resumeOne, { concurrency: "unbounded", discard: true }),
    )
  }

  /** Ends the stored work of a session that is not in use, and starts no agent. Call it inside `locked`. */
  stopStored(sessionId: string): Call {
    return Unattended.stopStored(sessionId).pipe(
      Effect.provideService(Journal.Journal, this.control.journal),
      Effect.mapError(({ message }) => new Backend.BackendError({ reason: "failed", message })),
      Effect.andThen(this.control.stopStored(sessionId)),
      Effect.andThen(this.#inbox.reread(sessionId)),
      Effect.andThen(() => this.#dismissWatchers(sessionId)),
    )
  }

  /** Stops a session with `stopLive`, unless attaching to it is impossible, or would first let its stored work go on. */
  stop<E, R>(sessionId: string, stopLive: Effect.Effect<void, E, R>): Effect.Effect<void, E | Backend.BackendError, R> {
    const stopIfStored = Effect.gen({ self: this }, function* () {
      if (this.control.inUseOn(sessionId)) return false
      if (!(yield* this.control.ownerOf(sessionId)) && !(yield* this.storedWork).includes(sessionId)) {
        return yield* new Backend.BackendError({
          reason: "not-found",
          message: `The host has no session ${sessionId}.`,
        })
      }
      yield* this.stopStored(sessionId)
      return yield* this.isLost(sessionId)
    })
    return Effect.flatMap(this.locked(sessionId, stopIfStored), (isDone) => (isDone ? Effect.void : stopLive))
  }
}

/** Gives `undefined` for a host that is not built on `Launches.layer`. */
export const makeHandover: Effect.Effect<Handover | undefined, never, Sessions.Sessions | Scope.Scope> = Effect.gen(
  function* () {
    const launches = yield* Effect.serviceOption(Launches)
    if (Option.isNone(launches)) return undefined
    return new Handover(launches.value[stateKey], yield* Sessions.Sessions, yield* findOrMake)
  },
)
