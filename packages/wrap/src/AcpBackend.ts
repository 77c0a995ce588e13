/**
 * A backend that drives any ACP v1 agent over stdio. All sessions share one process, which is started at the first use
 * and again after a crash. `AcpAgent` serves it with nothing of the agent lost.
 *
 * @example
 * ```ts
 * import { Lifetime } from "acp-lifetime"
 * import { AcpBackend } from "acp-lifetime/acp"
 * import { Layer } from "effect"
 *
 * const gemini = Lifetime.layer.pipe(Layer.provideMerge(AcpBackend.layer({ command: "gemini", args: ["--acp"] })))
 * ```
 */
import * as SessionSource from "@acp-lifetime/acp/SessionSource"
import { type Backend, Sessions } from "@acp-lifetime/core"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { KeyValueStore } from "effect/persistence/KeyValueStore"
import type { Launch } from "./AgentProcess.ts"
import type { Abilities } from "./internal/process/abilities.ts"
import { makeProvider } from "./internal/clients/sessionSource.ts"
import { asBackendError } from "./internal/process/connection.ts"
import * as Parts from "./internal/parts.ts"
import * as WrapServices from "./internal/port/services.ts"

export type { Abilities }

/** The options of `layer` and `layerDurable`. */
export interface Options extends Launch {
  /**
   * For a terminal login, an editor runs your program with the login's arguments added. This flag is put before those
   * arguments, so that your program can recognise a login and run the agent on the terminal with them.
   */
  readonly loginFlag?: string | undefined
}

/** The agent behind the backend. Reading its `abilities` starts it, if it is not running. */
export class Agent extends Context.Service<
  Agent,
  { readonly abilities: Effect.Effect<Abilities, Backend.BackendError> }
>()("acp-lifetime/AcpBackend/Agent") {}

/** The services that the layers provide. A fork or a rollback that the agent cannot do fails as `invalid`. */
export type Services = WrapServices.Services | Agent

const build = Effect.fnUntraced(function* ({ loginFlag, ...launch }: Options, store?: KeyValueStore) {
  const outlivesClients = (yield* Sessions.WhenUnattended) === "continue"
  const parts = yield* Parts.make(launch, store)
  const abilities = Effect.mapBoth(parts.launcher.agent, { onSuccess: parts.abilities, onFailure: asBackendError })
  return WrapServices.make(parts, outlivesClients).pipe(
    Context.add(Agent, { abilities }),
    Context.add(SessionSource.Provider, makeProvider(parts, { outlivesClients, loginFlag })),
  )
})

/** Keeps what clients were shown in memory. After a restart, a session is read back from the agent's own replay. */
export const layer = (options: Options): Layer.Layer<Services> => Layer.effectContext(build(options))

/**
 * Like `layer`, but also keeps what clients were shown in the `KeyValueStore`, so that a load after a restart shows
 * each session as it was.
 */
export const layerDurable = (options: Options): Layer.Layer<Services, never, KeyValueStore> =>
  Layer.effectContext(KeyValueStore.use((store) => build(options, store)))
