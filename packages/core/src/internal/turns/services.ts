/** The services that open sessions share. */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import { Backend, BackendCommands, BackendHistory } from "../../Backend.ts"
import { CommandExecutor } from "../../CommandExecutor.ts"
import { InterruptionIntent } from "../../InterruptionIntent.ts"
import { Limits, type Settings } from "../../Limits.ts"
import { makeTelemetry, type Telemetry } from "./telemetry.ts"

export interface Services {
  readonly backend: Backend["Service"]
  readonly commands: BackendCommands["Service"] | undefined
  readonly history: BackendHistory["Service"] | undefined
  readonly executor: CommandExecutor["Service"]
  readonly intents: InterruptionIntent["Service"]
  readonly limits: Settings
  readonly telemetry: Telemetry
}

export const services: Effect.Effect<Services, never, Backend | CommandExecutor | InterruptionIntent> = Effect.gen(
  function* () {
    return {
      backend: yield* Backend,
      commands: Option.getOrUndefined(yield* Effect.serviceOption(BackendCommands)),
      history: Option.getOrUndefined(yield* Effect.serviceOption(BackendHistory)),
      executor: yield* CommandExecutor,
      intents: yield* InterruptionIntent,
      limits: yield* Limits,
      telemetry: yield* makeTelemetry,
    }
  },
)
