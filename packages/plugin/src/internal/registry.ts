/**
 * The state that all copies of the kit and the companion share within one OpenCode server. It is shared because
 * OpenCode sends an RPC call to only one plugin, and because an instance that a reload has replaced may still be
 * running a command.
 *
 * Plugins bundle different releases of the kit, and all of them read this state. So a field must keep its name and its
 * values.
 */
import type { AsyncLocalStorage } from "node:async_hooks"
import type { InterruptionIntent } from "@acp-lifetime/core"
import type * as Effect from "effect/Effect"

/** The version of this data, and of the RPC. */
export const version = 1

/** Marks a stop that is still under way. Every release that shares the registry writes this same number. */
export const underWay = Infinity

/** Marks a stop that has ended, although the cycle that it interrupted may not have reported its end yet. */
export const ended = 0

/** One loaded instance of a plugin that uses the kit. */
export interface Kit {
  readonly id: string
  readonly directory: string
  readonly commands: ReadonlySet<string>
  readonly runs: (sessionID: string) => ReadonlyArray<InterruptionIntent.Run>
  /** Stops the session's runs and starts the hooks. */
  readonly stop: (sessionID: string, intent: InterruptionIntent.UserIntent) => Effect.Effect<unknown>
}

/** An executor that does not use the kit, and that the companion's dispatcher runs. */
export interface Executor {
  readonly sessionID: string
  /**
   * `dropped` means that the client has closed the command's request. That interrupts an Effect executor, but a Promise
   * executor may keep running.
   */
  state: "running" | "dropped" | "returned" | "stopped"
  /** Marks the executor as stopped, and interrupts it if it is an Effect. */
  readonly stop: Effect.Effect<unknown>
}

/** What the plugins know of one session. */
export interface SessionState {
  directory?: string | undefined
  /** Set for a subagent's session. No hook fires for such a session, since it stops and is deleted with its parent. */
  child?: boolean | undefined
  /**
   * The host's latest command. `claimed` is set once the command has reached a kit. `stoppedAt` is `underWay` if a stop
   * arrived first, and the command must then not start.
   */
  command?: { readonly name: string; claimed: boolean; stoppedAt?: number | undefined } | undefined
  /**
   * While this field is set, an interruption is part of a stop that the plugins already know of. The field is
   * `underWay` during the stop and `ended` afterwards, and the start of the next cycle unsets it.
   */
  stoppingUntil?: number | undefined
  /** Identifies the stop that last set `stoppingUntil`, so that the timer of an earlier stop cannot end a later one. */
  stop?: symbol | undefined
  /** The turn that the host stopped last. */
  stoppedTurn?: string | undefined
  /** Set once the hooks have been told that the session is about to be deleted. */
  deleting?: boolean | undefined
  /** The event id of another client's interruption, while it is unknown whether a deletion will follow. */
  undecided?: string | undefined
  /** Set once the hooks have been told of the latest interruption because of its event, rather than by the host. */
  decided?: boolean | undefined
  /** Set from a stop until the user's next message. It changes to `tripped` once the fence has blocked a cycle. */
  fence?: "armed" | "tripped" | undefined
  /** Whether the companion let the latest step that it judged go to the model. */
  stepPassed?: boolean | undefined
  /** The turn of the host's latest command. */
  commandTurn?: string | undefined
  /** Whether the executor of the host's latest command ended by itself, rather than being stopped. */
  finished?: boolean | undefined
  /** The executors that the dispatcher has started, and that are running or whose request was dropped. */
  executors?: Set<Executor> | undefined
}

interface Registry {
  /** Oldest first. */
  readonly kits: Set<Kit>
  readonly companions: Set<{ readonly directory: string }>
  /** Least recently used first. */
  readonly sessions: Map<string, SessionState>
  /**
   * Holds the executor that makes the current call. It is stored here so that it survives a reload of the companion.
   */
  caller?: AsyncLocalStorage<Executor>
}

const key: unique symbol = Symbol.for(`acp-lifetime/registry/${version}`)
const shared: typeof globalThis & { [key]?: Registry } = globalThis

/** The one registry of this process. */
export const registry: Registry = (shared[key] ??= { kits: new Set(), companions: new Set(), sessions: new Map() })

/** How many sessions the registry remembers. */
export const capacity = 10_000

/** Finds or adds a session's record, and drops the least recently used one beyond the capacity. */
export const touch = (sessionID: string): SessionState => {
  const { sessions } = registry
  const session = sessions.get(sessionID) ?? {}
  sessions.delete(sessionID)
  sessions.set(sessionID, session)
  for (const oldest of sessions.keys()) {
    if (sessions.size <= capacity) break
    sessions.delete(oldest)
  }
  return session
}

/** The loaded instances of a directory's plugins that use the kit. */
export const kitsIn = (directory: string): ReadonlyArray<Kit> =>
  [...registry.kits].filter((kit) => kit.directory === directory)

/** Whether a command of this directory runs on the kit. */
export const onKit = (directory: string, command: string): boolean =>
  kitsIn(directory).some(({ commands }) => commands.has(command))

/** Whether the companion is loaded in this directory. */
export const hasCompanion = (directory: string): boolean =>
  [...registry.companions].some((companion) => companion.directory === directory)
