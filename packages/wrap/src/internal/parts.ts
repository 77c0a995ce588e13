/** Puts the parts of the backend together: the agent's process, the registry of its sessions, and the engine above them. */
import { Limits } from "@acp-lifetime/core"
import { CycleEngine } from "@acp-lifetime/model"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as FiberSet from "effect/FiberSet"
import * as Hash from "effect/Hash"
import type { KeyValueStore } from "effect/persistence/KeyValueStore"
import * as Scope from "effect/Scope"
import type { Launch } from "../AgentProcess.ts"
import { type Abilities, abilitiesOf } from "./process/abilities.ts"
import { Clients } from "./clients/connectedClients.ts"
import * as Driver from "./turns/driver.ts"
import { type Fields, fieldsOf } from "@acp-lifetime/shared/json"
import * as Registry from "./sessions/registry.ts"
import { Router } from "./sessions/router.ts"
import * as Launcher from "./process/launcher.ts"

/** What the services of the backend are built on. */
export interface Parts {
  readonly engine: CycleEngine.Engine
  readonly launcher: Launcher.Launcher
  readonly registry: Registry.Registry
  readonly clients: Clients
  /** It lasts as long as the agent may be called. */
  readonly scope: Scope.Scope
  readonly abilities: () => Abilities
  /** Sets the parameters of `initialize`. An agent that nobody is using is restarted if its client's capabilities differ. */
  readonly introduce: (params: Fields) => void
}

/** What the agent is told if no ACP client has come: a host can be asked questions, and has no files or terminals. */
const hostIntroduction = { protocolVersion: 1, clientCapabilities: { elicitation: { form: {} } } }

/** Forks and rollbacks need the agent's cursors, whether or not the client wants any. */
const withCursors = (params: Fields): Fields => {
  const capabilities = fieldsOf(params.clientCapabilities)
  const session = { cursors: {}, ...fieldsOf(capabilities.session) }
  return { ...params, protocolVersion: 1, clientCapabilities: { ...capabilities, session } }
}

/** When the scope closes, the cycles are cancelled first, and then the agent is ended. */
export const make = Effect.fnUntraced(function* (
  launch: Launch,
  store: KeyValueStore | undefined,
): Effect.fn.Return<Parts, never, Scope.Scope> {
  const run = yield* FiberSet.makeRuntimePromise()
  const clients = new Clients()
  const router = new Router(clients, run)
  let introduction: Fields = withCursors(hostIntroduction)
  const initialize = (): Fields => {
    clients.declared = fieldsOf(introduction.clientCapabilities)
    return introduction
  }
  const launcher = yield* Launcher.make({ launch, initialize, receiver: router })
  const scope = yield* Scope.fork(yield* Effect.scope)
  const engine = yield* CycleEngine.make((cycle) => driver(cycle), store)
  const fallbackName = `unnamed ${Hash.string(JSON.stringify([launch.command, launch.args]))}`
  const registry = yield* Scope.provide(Registry.make({ engine, launcher, router, fallbackName }), scope)
  // The cycle ends before the runtime gives up on the stop, so that the turn's tool calls are closed before its answer.
  const cancelDeadline = Duration.times(Duration.fromInputUnsafe((yield* Limits.Limits).stopDeadline), 0.6)
  const driver: CycleEngine.Driver = Driver.make({ registry, launcher, scope, run, cancelDeadline })

  return {
    engine,
    launcher,
    registry,
    clients,
    scope,
    abilities: () => abilitiesOf(launcher.latest(), router.hasSeenCursor),
    introduce: (params) => {
      if (clients.all.length > 1 || registry.all().some((wrapped) => wrapped.live?.agent.isAlive())) return
      introduction = withCursors(params)
      if (!Equal.equals(introduction.clientCapabilities, clients.declared)) {
        launcher.latest()?.kill("was restarted for another client")
      }
    },
  }
})
