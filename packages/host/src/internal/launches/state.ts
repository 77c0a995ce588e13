/** What `Launches.layer` shares with the parts of the host that are built above the sessions. */
import type { Groups } from "@acp-lifetime/shared/groups"
import type { KeyedLock } from "@acp-lifetime/shared/keyedLock"
import type * as Effect from "effect/Effect"
import type { LaunchTable } from "./table.ts"

export interface State {
  readonly table: LaunchTable
  /** For each session, one Effect for each watcher, which ends that watcher's attachment. */
  readonly watchers: Groups<string, Effect.Effect<void>>
  /** Held while a session is given to another launch. */
  readonly locked: KeyedLock
}

/** The key under which the `Launches` service holds its state. Only this package can name it. */
export const stateKey: unique symbol = Symbol.for("acp-lifetime/Launches/state")
