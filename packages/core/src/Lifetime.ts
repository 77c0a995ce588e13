/** All of the core services at once, for a host that replaces none of them. */
import * as Context from "effect/Context"
import * as Layer from "effect/Layer"
import { Backend } from "./Backend.ts"
import * as CommandExecutor from "./CommandExecutor.ts"
import * as History from "./History.ts"
import { registryKey } from "./internal/runtime/registry.ts"
import { buildsSessions } from "./internal/wiring.ts"
import { tiedTo } from "@acp-lifetime/shared/tiedTo"
import * as InterruptionIntent from "./InterruptionIntent.ts"
import type { Journal } from "./Journal.ts"
import * as SessionEvents from "./SessionEvents.ts"
import * as Sessions from "./Sessions.ts"
import * as Turns from "./Turns.ts"

/** The services that `layer` provides. */
export type Services =
  | SessionEvents.SessionEvents
  | CommandExecutor.CommandExecutor
  | InterruptionIntent.InterruptionIntent
  | Sessions.Sessions
  | Turns.Turns
  | History.History
  | Journal

/**
 * Give it a backend with `Layer.provideMerge`. It uses the optional backend services, the journal and the limits that are
 * beneath it. For several backends, give it `Agents.layer` in the place of one.
 *
 * To decorate one service, put these Layers together yourself, with yours in the place of the one that it wraps. Effect builds a
 * Layer once, so a second backend with sessions of its own needs `Layer.fresh` around it and this Layer.
 *
 * @example
 * ```ts
 * import { CommandExecutor, History, InterruptionIntent, SessionEvents, Sessions, Turns } from "acp-lifetime"
 * import { Effect, Layer } from "effect"
 *
 * const logged = Layer.effect(
 *   CommandExecutor.CommandExecutor,
 *   Effect.map(CommandExecutor.CommandExecutor, (inner): CommandExecutor.CommandExecutor["Service"] => ({
 *     ...inner,
 *     run: (command, ...rest) => Effect.andThen(Effect.log(command.name), inner.run(command, ...rest)),
 *   })),
 * ).pipe(Layer.provide(CommandExecutor.layer))
 *
 * const services = History.layer.pipe(
 *   Layer.provideMerge([Turns.layer, Sessions.layer]),
 *   Layer.provideMerge([SessionEvents.layer, logged]),
 *   Layer.provideMerge(InterruptionIntent.layer),
 * )
 * ```
 */
export const layer: Layer.Layer<Services, never, Backend> = buildsSessions(
  History.layer.pipe(
    Layer.provideMerge([Turns.layer, Sessions.layer]),
    Layer.provideMerge([SessionEvents.layer, CommandExecutor.layer]),
    Layer.provideMerge(InterruptionIntent.layer),
    tiedTo(Backend),
  ),
  (built) => Context.get(built, Sessions.Sessions)[registryKey].services.context,
)
