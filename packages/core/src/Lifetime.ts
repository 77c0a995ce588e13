/** All of the core services at once, for a host that replaces none of them. */
import * as Layer from "effect/Layer"
import type { Backend } from "./Backend.ts"
import * as CommandExecutor from "./CommandExecutor.ts"
import * as History from "./History.ts"
import * as InterruptionIntent from "./InterruptionIntent.ts"
import * as Journal from "./Journal.ts"
import * as SessionEvents from "./SessionEvents.ts"
import * as Sessions from "./Sessions.ts"
import * as Turns from "./Turns.ts"
import * as Undo from "./Undo.ts"

/** The services that a host needs for one consumer a session. `layer` provides `Sessions`, `Journal` and `Undo` as well. */
export type Services =
  | SessionEvents.SessionEvents
  | CommandExecutor.CommandExecutor
  | InterruptionIntent.InterruptionIntent
  | Turns.Turns
  | History.History

/** Give it a backend with `Layer.provideMerge`. It uses whichever of the optional backend services come along. */
export const layer: Layer.Layer<Services | Sessions.Sessions | Journal.Journal | Undo.Undo, never, Backend> =
  Layer.merge(History.layer, Undo.layer).pipe(
    Layer.provideMerge([Turns.layer, Sessions.layer]),
    Layer.provideMerge([SessionEvents.layer, CommandExecutor.layer, Journal.layerDefault]),
    Layer.provideMerge(InterruptionIntent.layer),
  )
