/** Puts the parts of the backend together: the agent's process, the links to its sessions, and the engine above them. */
import { Limits } from "@acp-lifetime/core"
import { CycleEngine } from "@acp-lifetime/model"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as FiberSet from "effect/FiberSet"
import * as Hash from "effect/Hash"
import type { KeyValueStore } from "effect/persistence/KeyValueStore"
import * as Scope from "effect/Scope"
import type { AgentProcess, Launch } from "../AgentProcess.ts"
import type { Abilities } from "@acp-lifetime/acp/internal/relay/port"
import { abilitiesOf } from "./abilities.ts"
import { Clients } from "./clients.ts"
import * as Driver from "./driver.ts"
import { type Fields, fieldsOf } from "@acp-lifetime/shared/json"
import * as Links from "./links.ts"
import { Router } from "./router.ts"
import * as Supervisor from "./supervisor.ts"

/** What the services of the backend are built on. */
export interface Parts {
  readonly engine: CycleEngine.Engine
  readonly supervisor: Supervisor.Supervisor
  readonly links: Links.Links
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

/**
 * Stores the inputs that a cycle is about to send, before the agent gets them. After a kill, a prompt that the history
 * lacks counts as unread, and is run again. If the store fails, the inputs fail with the cycle and leave the inbox.
 */
const storeInputs = (cycle: CycleEngine.Cycle): Effect.Effect<void, unknown> => {
  const sessionId = cycle.session.id
  return cycle
    .checkpoint(() =>
      cycle
        .unread()
        .flatMap((input) => [input, { _tag: "InputDelivered", sessionId, inputId: input.inputId }] as const),
    )
    .pipe(Effect.tapError(() => Effect.sync(() => cycle.deliver())))
}

/** When the scope closes, the cycles are cancelled first, and then the agent is ended. */
export const make = Effect.fnUntraced(function* (
  launch: Launch,
  started: AgentProcess | undefined,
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
  const supervisor = yield* Supervisor.make({ launch, started, initialize, receiver: router })
  const scope = yield* Scope.fork(yield* Effect.scope)
  const engine = yield* CycleEngine.make((cycle) => Effect.flatMap(storeInputs(cycle), () => driver(cycle)), store)
  const fallbackName = `unnamed ${Hash.string(JSON.stringify([launch.command, launch.args]))}`
  const links = yield* Scope.provide(Links.make({ engine, supervisor, router, fallbackName }), scope)
  // The cycle ends before the runtime gives up on the stop, so that the turn's tool calls are closed before its answer.
  const cancelDeadline = Duration.times(Duration.fromInputUnsafe((yield* Limits.Limits).stopDeadline), 0.6)
  const driver: CycleEngine.Driver = Driver.make({ links, supervisor, scope, run, cancelDeadline })

  return {
    engine,
    supervisor,
    links,
    clients,
    scope,
    abilities: () => abilitiesOf(supervisor.latest(), router.hasSeenCursor),
    introduce: (params) => {
      if (clients.all.length > 1 || links.all().some((link) => link.live?.agent.isAlive())) return
      introduction = withCursors(params)
      if (!Equal.equals(introduction.clientCapabilities, clients.declared)) {
        supervisor.latest()?.kill("was restarted for another client")
      }
    },
  }
})
