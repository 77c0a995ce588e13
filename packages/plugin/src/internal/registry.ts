/**
 * What all copies of the kit in one server share. OpenCode gives an RPC to one instance only, and after a reload an
 * older instance may still hold a command. Other releases read this data too, so it is only ever added to.
 */
import type { InterruptionIntent } from "@acp-lifetime/core"
import type * as Effect from "effect/Effect"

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

export interface Session {
  directory?: string | undefined
  /** A subagent's session, which stops and goes with its parent. */
  child?: boolean | undefined
  /** The host's latest command. It is `claimed` once it has reached a kit. */
  command?: { readonly name: string; claimed: boolean; stoppedAt?: number } | undefined
  /** A cycle that started before this time is being stopped by us, so its interruption is no new stop. */
  stoppingUntil?: number | undefined
  /** The turn that the host stopped last. */
  stoppedTurn?: string | undefined
  /** The hooks have been told of the deletion that is to come. */
  deleting?: boolean | undefined
  /** The id of an interruption by another client, while it may still turn out to be a deletion. */
  undecided?: string | undefined
  /** The hooks have been told of the latest work's interruption, from its event. */
  decided?: boolean | undefined
  /** `tripped` once a cycle has run into it. */
  fence?: "armed" | "tripped" | undefined
}

interface Registry {
  /** Oldest first. */
  readonly kits: Set<Kit>
  readonly companions: Set<{ readonly directory: string }>
  /** Least recently used first. */
  readonly sessions: Map<string, Session>
}

const key: unique symbol = Symbol.for(`acp-lifetime/registry/${version}`)
const shared: typeof globalThis & { [key]?: Registry } = globalThis

export const registry: Registry = (shared[key] ??= { kits: new Set(), companions: new Set(), sessions: new Map() })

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
