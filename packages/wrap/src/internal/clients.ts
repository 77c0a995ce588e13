/** The ACP clients that are being served, and which of them gets a request of the agent's that is no part of a turn. */
import { RequestError } from "@agentclientprotocol/sdk/unstable"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Client, markerMethod } from "@acp-lifetime/acp/internal/relay/port"
import { at, type Fields, stringAt } from "@acp-lifetime/shared/json"
import { Files, toRequestError } from "./files.ts"
import type { Link } from "./link.ts"
import { McpServers } from "./mcpServers.ts"

/** The capability that a client needs for each of these methods. */
const capabilityFor = (method: string, params: unknown): ReadonlyArray<string> | undefined => {
  if (method === "elicitation/create") return ["elicitation", stringAt(params, "mode") ?? "form"]
  if (method === "fs/read_text_file") return ["fs", "readTextFile"]
  if (method === "fs/write_text_file") return ["fs", "writeTextFile"]
  return method.startsWith("terminal/") ? ["terminal"] : undefined
}

/** A client that has stopped reading must not hold the agent up for ever. */
const catchUpDeadline = "2 seconds"

/** The clients, with the latest last in each list. */
export class Clients {
  /** The capabilities of which the agent has been told. */
  declared: Fields = {}
  /** True if the agent's work goes on when its last client has left. */
  outlivesClients = false
  readonly mcpServers: McpServers = new McpServers()
  readonly #files = new Files()
  readonly #connected = new Set<Client>()
  readonly #bySession = new Map<string, Set<Client>>()
  readonly #markers = new Map<number, { readonly client: Client; readonly reached: Deferred.Deferred<void> }>()
  #nextMarker = 0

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
   * Waits until the client has been sent the session's updates so far. Those take a longer way than a request does, and a
   * `terminal/release` must not overtake the tool call that shows the terminal.
   */
  caughtUp(client: Client, link: Link | undefined): Effect.Effect<void> {
    return Effect.suspend(() => {
      if (!link || !this.of(link.session.id).includes(client)) return Effect.void
      const marker = this.#nextMarker++
      const reached = Deferred.makeUnsafe<void>()
      this.#markers.set(marker, { client, reached })
      link.pass(markerMethod, marker)
      return Effect.timeoutOption(Deferred.await(reached), catchUpDeadline).pipe(
        Effect.ensuring(Effect.sync(() => this.#markers.delete(marker))),
      )
    })
  }

  reached(client: Client, marker: unknown): void {
    const waiting = this.#markers.get(Number(marker))
    if (waiting?.client === client) Deferred.doneUnsafe(waiting.reached, Effect.void)
  }

  /** Puts a request to this client, behind the session's updates so far. */
  ask(client: Client, link: Link | undefined, method: string, params: unknown): Effect.Effect<unknown, RequestError> {
    const sent = Effect.tryPromise({ try: (signal) => client.request(method, params, signal), catch: toRequestError })
    return Effect.andThen(this.caughtUp(client, link), sent)
  }

  /** Puts a request to the latest of the candidates that can take it. */
  request(
    candidates: () => ReadonlyArray<Client>,
    link: Link | undefined,
    method: string,
    params: unknown,
  ): Effect.Effect<unknown, RequestError> {
    const capability = capabilityFor(method, params)
    const wasDeclared = capability !== undefined && !!at(this.declared, ...capability)
    const editors = (): ReadonlyArray<Client> =>
      candidates()
        .filter((each) => each.takes(method) && (!wasDeclared || at(each.capabilities(), ...capability)))
        .toReversed()
    const [latest] = editors()
    // An agent that ends with its only editor waits for that editor, as it would without the wrapper.
    const isTiedToEditor = latest !== undefined && !this.outlivesClients && this.#connected.size === 1
    if (wasDeclared && method.startsWith("fs/") && !isTiedToEditor) {
      return this.#files.serve({
        method,
        params,
        editors,
        caughtUp: (editor) => this.caughtUp(editor, link),
        remark: (text) =>
          Effect.andThen(
            Effect.logWarning(text),
            Effect.sync(() => link?.remark(text)),
          ),
      })
    }
    return latest ? this.ask(latest, link, method, params) : Effect.fail(RequestError.methodNotFound(method))
  }
}
