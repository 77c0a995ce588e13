/** The ACP clients that are being served, and which of them gets a request of the agent's that is no part of a turn. */
import { RequestError } from "@agentclientprotocol/sdk/unstable"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Client } from "@acp-lifetime/acp/SessionSource"
import type { SessionEvent } from "@acp-lifetime/core"
import { at, type Fields, stringAt } from "@acp-lifetime/shared/json"
import { Files, toRequestError } from "./files.ts"
import type { WrappedSession } from "../sessions/wrappedSession.ts"
import { McpServers } from "./mcpServers.ts"

/** The capability that a client needs for each of these methods. */
const capabilityFor = (method: string, params: unknown): ReadonlyArray<string> | undefined => {
  if (method === "elicitation/create") return ["elicitation", stringAt(params, "mode") ?? "form"]
  if (method === "fs/read_text_file") return ["fs", "readTextFile"]
  if (method === "fs/write_text_file") return ["fs", "writeTextFile"]
  return method.startsWith("terminal/") ? ["terminal"] : undefined
}

/**
 * Whether the client's version of ACP allows it to be sent this method. v2 has no requests for files or terminals, and
 * its extensions must begin with an underscore. Reports on the login and on the quota are not advertised in v2.
 */
export const takes = (client: Client, method: string): boolean =>
  client.version === 1 ||
  (method.startsWith("elicitation/") ? !!client.capabilities().elicitation : method.startsWith("_"))

/** A request, a response or a notification of the agent's that is meant for a single client. */
export interface Message {
  readonly method: string
  readonly params: unknown
}

/** A client that has stopped reading must not hold the agent up for ever. */
const catchUpDeadline = "2 seconds"

/** The connected clients. Each list of clients ends with the most recent one. */
export class Clients {
  /** The capabilities of which the agent has been told. */
  declared: Fields = {}
  /** True if the agent's work goes on when its last client has left. */
  outlivesClients = false
  readonly mcpServers: McpServers = new McpServers()
  readonly #files = new Files()
  readonly #connected = new Set<Client>()
  readonly #bySession = new Map<string, Set<Client>>()
  /** The messages that are on their way among a session's updates, by their `deliveryId`. */
  readonly #deliveries = new Map<string, { readonly client: Client; readonly isDue: Deferred.Deferred<void> }>()
  #deliveryCount = 0

  get all(): ReadonlyArray<Client> {
    return [...this.#connected]
  }

  of(sessionId: string): ReadonlyArray<Client> {
    return [...(this.#bySession.get(sessionId) ?? [])]
  }

  connect(client: Client): Effect.Effect<void, never, Scope.Scope> {
    this.#connected.add(client)
    return Effect.addFinalizer(() =>
      Effect.sync(() => {
        this.#connected.delete(client)
        this.mcpServers.forget(client)
      }),
    )
  }

  join(client: Client, sessionId: string): Effect.Effect<void, never, Scope.Scope> {
    const clients = this.#bySession.get(sessionId) ?? new Set()
    this.#bySession.set(sessionId, clients.add(client))
    return Effect.addFinalizer(() =>
      Effect.sync(() => clients.delete(client) && clients.size === 0 && this.#bySession.delete(sessionId)),
    )
  }

  /**
   * Queues a message behind the session's earlier updates, and returns once this client has been sent those updates.
   * For example, a `terminal/release` must not overtake the tool call that shows the terminal.
   */
  awaitTurnOf(message: Message, client: Client, wrapped: WrappedSession | undefined): Effect.Effect<void> {
    return Effect.suspend(() => {
      if (!wrapped || !this.of(wrapped.session.id).includes(client)) return Effect.void
      const deliveryId = String(this.#deliveryCount++)
      const isDue = Deferred.makeUnsafe<void>()
      this.#deliveries.set(deliveryId, { client, isDue })
      wrapped.pass({ ...message, deliveryId })
      return Effect.timeoutOption(Deferred.await(isDue), catchUpDeadline).pipe(
        Effect.ensuring(Effect.sync(() => this.#deliveries.delete(deliveryId))),
      )
    })
  }

  /** Takes an event that has reached a client's connection. Each client of the session gets each event. */
  onRelayed(client: Client, { deliveryId }: SessionEvent.Of<"Relayed">): void {
    const delivery = deliveryId === undefined ? undefined : this.#deliveries.get(deliveryId)
    if (delivery?.client === client) Deferred.doneUnsafe(delivery.isDue, Effect.void)
  }

  /** Sends this client a notification, behind the session's updates so far. */
  notify(client: Client, wrapped: WrappedSession | undefined, method: string, params: unknown): Effect.Effect<void> {
    return Effect.map(this.awaitTurnOf({ method, params }, client, wrapped), () => client.notify(method, params))
  }

  /** Sends a request to this client, behind the session's updates so far. */
  ask(
    client: Client,
    wrapped: WrappedSession | undefined,
    method: string,
    params: unknown,
  ): Effect.Effect<unknown, RequestError> {
    const sent = Effect.tryPromise({ try: (signal) => client.request(method, params, signal), catch: toRequestError })
    return Effect.andThen(this.awaitTurnOf({ method, params }, client, wrapped), sent)
  }

  /** Sends a request to the latest candidate that has the capability for it. */
  request(
    candidates: () => ReadonlyArray<Client>,
    wrapped: WrappedSession | undefined,
    method: string,
    params: unknown,
  ): Effect.Effect<unknown, RequestError> {
    const capability = capabilityFor(method, params)
    const wasDeclared = capability !== undefined && !!at(this.declared, ...capability)
    const editors = (): ReadonlyArray<Client> =>
      candidates()
        .filter((each) => takes(each, method) && (!wasDeclared || at(each.capabilities(), ...capability)))
        .toReversed()
    const [latest] = editors()
    // An agent that ends with its only editor waits for that editor, as it would without the wrapper.
    const isTiedToEditor = latest !== undefined && !this.outlivesClients && this.#connected.size === 1
    if (wasDeclared && method.startsWith("fs/") && !isTiedToEditor) {
      return this.#files.serve({
        method,
        params,
        editors,
        awaitTurn: (editor) => this.awaitTurnOf({ method, params }, editor, wrapped),
        remark: (text) =>
          Effect.andThen(
            Effect.logWarning(text),
            Effect.sync(() => wrapped?.remark(text)),
          ),
      })
    }
    return latest ? this.ask(latest, wrapped, method, params) : Effect.fail(RequestError.methodNotFound(method))
  }
}
