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
