/**
 * What all copies of the kit in one server share. OpenCode gives an RPC to one instance only, and after a reload an
 * older instance may still hold a command. Other releases read this data too, so it is only ever added to.
 */
import type { AsyncLocalStorage } from "node:async_hooks"
import type { InterruptionIntent } from "@acp-lifetime/core"
import type * as Effect from "effect/Effect"

/** The version of this data, and of the RPC. */
export const version = 1

/** One loaded instance of a plugin that uses the kit. */
export interface Kit {
  readonly id: string
  readonly directory: string
  readonly commands: ReadonlySet<string>
  readonly runs: (sessionID: string) => ReadonlyArray<InterruptionIntent.Run>
  /** Stops the session's runs and starts the hooks. */
  readonly stop: (sessionID: string, intent: InterruptionIntent.UserIntent) => Effect.Effect<unknown>
}

/** An executor that does not use the kit, run through the companion's relay. */
export interface Executor {
  readonly sessionID: string
  /** `dropped` means that its request is gone. That ends an Effect, but a Promise may still be at work. */
  state: "running" | "dropped" | "returned" | "stopped"
  /** Marks it as stopped, and interrupts it if it is an Effect. */
  readonly stop: Effect.Effect<unknown>
}

/** What the plugins know of one session. */
export interface Session {
  directory?: string | undefined
  /** A subagent's session, which stops and goes with its parent. */
  child?: boolean | undefined
  /**
   * The host's latest command. It is `claimed` once it has reached a kit. `stoppedAt` is `Infinity` while a stop that
   * came first forbids it to start. Release 0.1.0 writes the time of that stop instead.
   */
  command?: { readonly name: string; claimed: boolean; stoppedAt?: number | undefined } | undefined
  /**
   * While this is set, an interruption belongs to a stop that is already known. It is `Infinity` while that stop is
   * under way, then 0, and the next cycle to start unsets it. Release 0.1.0 writes times here and compares them with the
   * wall clock, which is why these two values are numbers that mean the same at any time.
   */
  stoppingUntil?: number | undefined
  /** Identifies the stop that last set `stoppingUntil`, so that an earlier one cannot end it. */
  stop?: symbol | undefined
  /** The turn that the host stopped last. */
  stoppedTurn?: string | undefined
  /** The hooks have been told of the deletion that is to come. */
  deleting?: boolean | undefined
  /** The id of an interruption by another client, while it may still turn out to be a deletion. */
  undecided?: string | undefined
  /** The hooks have been told of the latest work's interruption, from its event. */
  decided?: boolean | undefined
  /** Set from a stop until the user's next message. It is `tripped` once a cycle has run into it. */
  fence?: "armed" | "tripped" | undefined
  /** Whether the companion let the latest step that it judged go to the model. */
  stepPassed?: boolean | undefined
  /** The turn of the host's latest command. */
  commandTurn?: string | undefined
  /** Whether the executor of that command has come to its own end, rather than being stopped. */
  finished?: boolean | undefined
  /** The relayed executors that are running, or whose request was dropped. */
  executors?: Set<Executor> | undefined
}

interface Registry {
  /** Oldest first. */
  readonly kits: Set<Kit>
  readonly companions: Set<{ readonly directory: string }>
  /** Least recently used first. */
  readonly sessions: Map<string, Session>
  /** The relayed executor that a call descends from. It is here so that it outlives a reload of the companion. */
  caller?: AsyncLocalStorage<Executor>
}

const key: unique symbol = Symbol.for(`acp-lifetime/registry/${version}`)
const shared: typeof globalThis & { [key]?: Registry } = globalThis

/** The one registry of this process. */
export const registry: Registry = (shared[key] ??= { kits: new Set(), companions: new Set(), sessions: new Map() })

/** How many sessions the registry remembers. */
export const capacity = 10_000

/** Finds or adds a session's record, and drops the least recently used one beyond the capacity. */
export const touch = (sessionID: string): Session => {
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
