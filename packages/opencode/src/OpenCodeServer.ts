/**
 * A whole backend on a private OpenCode server, as the command has it. The server listens on loopback behind a random
 * password, and loads the companion plugin, which fences stopped commands. It starts when it is first needed, starts
 * again after a crash, and exits when the Layer closes or this process dies.
 *
 * @example
 * ```ts
 * import { Lifetime } from "acp-lifetime"
 * import { OpenCodeServer } from "acp-lifetime/opencode"
 * import { Layer } from "effect"
 *
 * const services = Lifetime.layer.pipe(Layer.provideMerge(OpenCodeServer.layer()))
 * ```
 */
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { existsSync } from "node:fs"
import { companion } from "./internal/launcher/companion.ts"
import { httpLayer } from "./internal/launcher/httpClient.ts"
import { privateServer } from "./internal/launcher/privateServer.ts"
import { problem } from "./internal/launcher/problem.ts"
import * as OpenCodeBackend from "./OpenCodeBackend.ts"

/** The options of `layer`. */
export interface Options {
  /** The path of the OpenCode binary. By default `opencode` is looked up in `PATH`. */
  readonly binary?: string | undefined
  /** Variables that the server gets on top of this process's. `undefined` removes one. */
  readonly env?: Readonly<Record<string, string | undefined>> | undefined
  /** The variables that the server gets in the place of this process's. `env` is added to them. */
  readonly wholeEnv?: Readonly<Record<string, string | undefined>> | undefined
  /** The directory of the server's process. The default is this process's. Each session has a directory of its own. */
  readonly cwd?: string | undefined
}

const unfenced = `The companion plugin is not in ${companion}. Reinstall acp-lifetime, and keep it out of your bundle.`

/** Provides `Backend` and every optional ability. If the server cannot be started, each call fails with the cause. */
export const layer = ({
  binary = "opencode",
  env,
  wholeEnv,
  cwd,
}: Options = {}): Layer.Layer<OpenCodeBackend.Services> =>
  privateServer({ path: binary, setting: 'the option "binary"', wholeEnv, cwd }, env).pipe(
    Effect.map((server) =>
      OpenCodeBackend.layer({ server: existsSync(companion) ? server : Effect.fail(problem(unfenced)) }),
    ),
    Layer.unwrap,
    Layer.provide(httpLayer),
  )
