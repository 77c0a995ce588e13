/**
 * The tests that every backend passes. They run on the live clock, and each makes sessions of its own, so one server
 * can serve them all.
 *
 * Your driver's `script` gets the replies that a test wants from the model, and gives the requests that the model then receives.
 * Without `abilities`, only `Backend` and text are tested.
 *
 * @example
 * ```ts
 * import { it } from "@effect/vitest"
 * import { BackendContract, ScriptedBackend } from "acp-lifetime/testing"
 *
 * BackendContract.run(it, {
 *   layer: ScriptedBackend.layer(),
 *   driver: BackendContract.scriptedDriver,
 *   abilities: ["history", "sessions"],
 * })
 * ```
 */
import { cycleChecks } from "./internal/contract/cycles.ts"
import { historyChecks } from "./internal/contract/history.ts"
import { optionalChecks } from "./internal/contract/optional.ts"
import { requestChecks } from "./internal/contract/requests.ts"
import { snapshotChecks } from "./internal/contract/snapshots.ts"
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { driveScripted } from "./internal/contract/driver.ts"
import { makeProbe } from "./internal/contract/probe.ts"
import type { ScriptedBackend } from "./ScriptedBackend.ts"
import type { Ability, Driver, Reply, Script } from "./internal/contract/types.ts"

export type { Ability, Driver, Reply, Script }

/** The part of `it` from `@effect/vitest` that the suite uses. */
export interface It {
  readonly live: (name: string, test: () => Effect.Effect<void, unknown, Scope.Scope>) => void
}

/** The backend to test, and what it claims to be able to do. */
export interface Options<R> {
  /** Built anew for each test. */
  readonly layer: Layer.Layer<Backend.Backend | NoInfer<Exclude<R, Scope.Scope>>, unknown>
  /** Run at the start of each test. */
  readonly driver: Effect.Effect<Driver, unknown, R>
  /** What to test beyond `Backend` and text. */
  readonly abilities?: ReadonlyArray<Ability> | undefined
}

/** Registers the tests. */
export const run = <R = never>(it: It, { layer, driver, abilities = [] }: Options<R>): void => {
  for (const check of [...cycleChecks, ...snapshotChecks, ...requestChecks, ...historyChecks, ...optionalChecks]) {
    if (check.needs && !abilities.includes(check.needs)) continue
    it.live(check.name, () =>
      driver.pipe(Effect.flatMap(makeProbe), Effect.flatMap(check.run), Effect.scoped, Effect.provide(layer)),
    )
  }
}

/** The driver for `ScriptedBackend.layer`, to test a layer that wraps another backend. */
export const scriptedDriver: Effect.Effect<Driver, never, ScriptedBackend> = driveScripted
