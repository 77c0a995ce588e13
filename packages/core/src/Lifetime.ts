/** All of the core services at once, for a host that replaces none of them. */
import * as Layer from "effect/Layer"
import type { Backend } from "./Backend.ts"
import * as CommandExecutor from "./CommandExecutor.ts"
import * as History from "./History.ts"
import * as InterruptionIntent from "./InterruptionIntent.ts"
import * as SessionEvents from "./SessionEvents.ts"
import * as Turns from "./Turns.ts"

export type Services =
  | SessionEvents.SessionEvents
  | CommandExecutor.CommandExecutor
  | InterruptionIntent.InterruptionIntent
  | Turns.Turns
  | History.History

/** Give it a backend with `Layer.provideMerge`. It uses whichever of the optional backend services come along. */
export const layer: Layer.Layer<Services, never, Backend> = History.layer.pipe(
  Layer.provideMerge(Turns.layer),
  Layer.provideMerge([SessionEvents.layer, CommandExecutor.layer]),
  Layer.provideMerge(InterruptionIntent.layer),
)
