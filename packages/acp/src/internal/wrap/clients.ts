/** The ACP clients that are being served, and which of them gets a request of the agent's that is no part of a turn. */
import { mkdir, readFile, writeFile } from "node:fs/promises"
import { dirname } from "node:path"
import { RequestError } from "@agentclientprotocol/sdk/unstable"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Client, markerMethod } from "../relay/port.ts"
import { at, type Fields, numberAt, stringAt } from "../relay/json.ts"
import type { Link } from "./link.ts"

/** The capability that a client needs for each of these methods. */
const capabilityFor = (method: string): ReadonlyArray<string> | undefined => {
  if (method === "fs/read_text_file") return ["fs", "readTextFile"]
  if (method === "fs/write_text_file") return ["fs", "writeTextFile"]
  return method.startsWith("terminal/") ? ["terminal"] : undefined
}

/** With no editor there, no buffer is unsaved, so the disk has the text that an editor would give. */
async function onDisk(method: string, params: unknown): Promise<Fields> {
  const path = stringAt(params, "path") ?? ""
  if (method === "fs/write_text_file") {
    await mkdir(dirname(path), { recursive: true })
    await writeFile(path, stringAt(params, "content") ?? "")
    return {}
  }
  const text = await readFile(path, "utf8").catch((error: NodeJS.ErrnoException) => {
    throw error.code === "ENOENT" ? RequestError.resourceNotFound(path) : error
  })
  const first = Math.max(0, (numberAt(params, "line") ?? 1) - 1)
  const lines = text.split(/(?<=\n)/).slice(first, first + (numberAt(params, "limit") ?? Infinity))
  return { content: lines.join("") }
}

const toRequestError = (error: unknown): RequestError =>
  error instanceof RequestError ? error : RequestError.internalError({ details: String(error) })

/** A client that has stopped reading must not hold the agent up for ever. */
const catchUpDeadline = "2 seconds"

/** The clients, with the latest last in each list. */
export class Clients {
  /** The capabilities of which the agent has been told. */
  declared: Fields = {}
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
    return Effect.addFinalizer(() => Effect.sync(() => this.#connected.delete(client)))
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

  /** Puts a request to the latest client that can take it. One about a session goes to a client that has it open. */
  request(
    link: Link | undefined,
    method: string,
    params: unknown,
    gone: ReadonlyArray<Client> = [],
  ): Effect.Effect<unknown, RequestError> {
    const capability = capabilityFor(method)
    const wasDeclared = capability !== undefined && !!at(this.declared, ...capability)
    const joined = link ? this.of(link.session.id) : []
    // A session that has no client and no cycle is being opened, for a client that has yet to join it.
    const candidates = joined.length > 0 || link?.session.isRunning ? joined : this.all
    const client = candidates.findLast(
      (each) => !gone.includes(each) && (!wasDeclared || at(each.capabilities(), ...capability)),
    )
    if (!client) {
      return wasDeclared && method.startsWith("fs/")
        ? Effect.tryPromise({ try: () => onDisk(method, params), catch: toRequestError })
        : Effect.fail(RequestError.methodNotFound(method))
    }
    const sent = Effect.tryPromise((signal) => client.request(method, params, signal))
    return Effect.catch(Effect.andThen(this.caughtUp(client, link), sent), ({ cause }) => {
      const hasGone = !(cause instanceof RequestError)
      return hasGone && method.startsWith("fs/")
        ? this.request(link, method, params, [...gone, client])
        : Effect.fail(toRequestError(cause))
    })
  }
}
