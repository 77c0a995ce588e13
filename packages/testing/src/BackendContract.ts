/**
 * The tests that every backend passes. They run on the live clock, and each makes sessions of its own, so one server
 * can serve them all.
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
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type * as Layer from "effect/Layer"
import type * as Scope from "effect/Scope"
import { cycleChecks } from "./internal/contract/cycles.ts"
import { driveScripted } from "./internal/contract/driver.ts"
import { historyChecks } from "./internal/contract/history.ts"
import { optionalChecks } from "./internal/contract/optional.ts"
import { makeProbe } from "./internal/contract/probe.ts"
import { requestChecks } from "./internal/contract/requests.ts"
import { snapshotChecks } from "./internal/contract/snapshots.ts"
import type { ScriptedBackend } from "./ScriptedBackend.ts"

/** What the model does in one step. */
export type Reply =
  /** Streams `text`. With `hold`, it then waits for that Effect, or until it is interrupted, before it finishes. */
  | { readonly _tag: "Text"; readonly text: string; readonly hold?: Effect.Effect<void> | undefined }
  /** Calls a tool that needs one permission, and succeeds if it gets it. */
  | { readonly _tag: "Permission" }
  /** Calls a tool that asks a question of one `string` field, to which `yes` is a valid answer. */
  | { readonly _tag: "Question" }
  /** Fails in a way that the backend does not retry. */
  | { readonly _tag: "Failure" }

export interface Script {
  /** The suite puts this in each message that it sends, so that a shared model can tell which script is meant. */
  readonly marker: string
  /** One string for each model call so far, with the text of the whole conversation that it was sent. */
  readonly requests: Effect.Effect<ReadonlyArray<string>>
}

export interface Driver {
  /** Where sessions are created. */
  readonly directory: string
  /** Prepares the model's replies, one for each step. A test calls it once. */
  readonly script: (replies: ReadonlyArray<Reply>) => Effect.Effect<Script>
  /** For `commands`: the name of a command that prompts the model once with its arguments. */
  readonly command?: string | undefined
}

/** The first three are kinds of `Reply`. The others are optional services. */
export type Ability =
  | "permissions"
  | "questions"
  | "failures"
  | "history"
  | "sessions"
  | "commands"
  | "options"
  | "usage"
  | "workspace"
  | "tools"

/** The part of `it` from `@effect/vitest` that the suite uses. */
export interface It {
  readonly live: (name: string, test: () => Effect.Effect<void, unknown, Scope.Scope>) => void
}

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
