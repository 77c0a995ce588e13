/** The services that all runtimes share. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { Backend, BackendCommands, BackendHistory, BackendWorkspace } from "../../Backend.ts"
import { CommandExecutor } from "../../CommandExecutor.ts"
import { InterruptionIntent } from "../../InterruptionIntent.ts"
import { Journal } from "../../Journal.ts"
import { Limits, type Settings } from "../../Limits.ts"
import { SessionEvents } from "../../SessionEvents.ts"
import { journalInMemory } from "../journal/inMemory.ts"
import { makeTelemetry, type Telemetry } from "./telemetry.ts"

/**
 * What happens when the last attachment of a session goes. `disconnect`, the default, ends its turn and its queue without
 * interrupting the backend. With `continue` they go on, and requests wait for the next consumer. Provide it beneath
 * `Lifetime.layer`.
 */
export const WhenUnattended = Context.Reference<"disconnect" | "continue">("acp-lifetime/Sessions/WhenUnattended", {
  defaultValue: () => "disconnect",
})

/** `commands`, `history` and `workspace` are absent if the backend lacks those abilities. */
export interface Services {
  readonly backend: Backend["Service"]
  readonly commands: BackendCommands["Service"] | undefined
  readonly history: BackendHistory["Service"] | undefined
  readonly workspace: BackendWorkspace["Service"] | undefined
  readonly events: SessionEvents["Service"]
  readonly executor: CommandExecutor["Service"]
  readonly intents: InterruptionIntent["Service"]
  readonly journal: Journal["Service"]
  readonly whenUnattended: "disconnect" | "continue"
  readonly limits: Settings
  readonly telemetry: Telemetry
  /** The context of the layer. A runtime's fibers outlive the call that started it, so they run in this one. */
  readonly context: Context.Context<never>
}

/** The services without which there is no runtime. */
export type Requirements = Backend | SessionEvents | CommandExecutor | InterruptionIntent

/** Takes the services from the context. */
export const gatherServices: Effect.Effect<Services, never, Requirements> = Effect.gen(function* () {
  return {
    backend: yield* Backend,
    commands: Option.getOrUndefined(yield* Effect.serviceOption(BackendCommands)),
    history: Option.getOrUndefined(yield* Effect.serviceOption(BackendHistory)),
    workspace: Option.getOrUndefined(yield* Effect.serviceOption(BackendWorkspace)),
    events: yield* SessionEvents,
    executor: yield* CommandExecutor,
    intents: yield* InterruptionIntent,
    journal: Option.getOrElse(yield* Effect.serviceOption(Journal), journalInMemory),
    whenUnattended: yield* WhenUnattended,
    limits: yield* Limits,
    telemetry: yield* makeTelemetry,
    context: yield* Effect.context(),
  }
})
