/** Puts a connection on the backend's `Relay`, if it has one. The agent behind it then answers for itself wherever it can. */
import type { Backend } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Options } from "../connection/agentOptions.ts"
import { optional, type Peer, type Services } from "../connection/services.ts"
import { type Fields, listOf, stringAt } from "@acp-lifetime/shared/json"
import { type ClientRelay, Relay } from "./port.ts"
import { v2ClientTakes } from "./v2Methods.ts"

/** What a connection works with. */
export interface Setup {
  readonly services: Services
  readonly options: Options
}

/** The commands of an `available_commands_update`. */
export const commandsOf = (update: Fields | undefined): ReadonlyArray<Backend.CommandInfo> =>
  listOf(update?.availableCommands).map((command) => ({
    name: String(command.name),
    description: stringAt(command, "description"),
    hint: stringAt(command, "input", "hint"),
    native: command,
  }))

/** The agent's abilities are known only once it has answered `initialize`, so they are read at each use. */
const servicesOn = (relay: ClientRelay, services: Services, speaksV1: boolean): Services => ({
  ...services,
  relay,
  get history() {
    return relay.abilities().forks ? services.history : undefined
  },
  // The backend's own list would wait for the agent, which may send its commands late or never.
  commands: services.commands && {
    ...services.commands,
    list: ({ id }) => Effect.sync(() => commandsOf(relay.commands(id))),
  },
  // The agent's own updates show its usage, and in v1 its options.
  usage: undefined,
  options: speaksV1 ? undefined : services.options,
})

const optionsOn = (relay: ClientRelay, options: Options): Options => ({
  ...options,
  authMethods: () => listOf(relay.introduction().authMethods) as Array<Acp.AuthMethod>,
  get info() {
    return (relay.introduction().agentInfo as Acp.Implementation | null | undefined) ?? options.info
  },
})

/** Gives the setup as it is if the backend has no relay. The client stays connected until the scope closes. */
export const connect = Effect.fnUntraced(function* (
  setup: Setup,
  peer: Peer,
  speaksV1: boolean,
): Effect.fn.Return<Setup, never, Scope.Scope> {
  const backend = yield* optional(Relay)
  if (!backend) return setup
  const relay = yield* backend.connect({
    capabilities: peer.capabilities,
    takes: (method) => speaksV1 || v2ClientTakes(method, peer.capabilities()),
    notify: (method, params) =>
      void peer
        .connection()
        .client.notify(method, params)
        .catch(() => {}),
    request: (method, params, cancellationSignal) =>
      peer.connection().client.request(method, params, { cancellationSignal }),
  })
  return { services: servicesOn(relay, setup.services, speaksV1), options: optionsOn(relay, setup.options) }
})
