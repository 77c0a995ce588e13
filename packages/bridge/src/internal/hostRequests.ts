/** The requests that hosts have put to the editor. Each new host counts its ids from the start, so the bridge gives its own. */
import { format, type Id, type Message, type Request } from "./messages.ts"

export class HostRequests {
  /** The host's id for each open request, by the id that the editor knows. */
  readonly #open = new Map<Id, Id>()
  #nextId = 0

  /** The request as the editor gets it. */
  ask(request: Request): string {
    const id = this.#nextId++
    this.#open.set(id, request.id)
    return format({ ...request, id })
  }

  /** The editor's response as the host gets it. There is none if the host that asked is gone. */
  answer(response: Message): string | undefined {
    const editorId = response.id ?? null
    const id = this.#open.get(editorId)
    this.#open.delete(editorId)
    return id === undefined ? undefined : format({ ...response, id })
  }

  /** The host's `$/cancel_request` as the editor gets it. There is none if the editor has answered meanwhile. */
  withdraw(notification: Message): string | undefined {
    const requestId = [...this.#open].find(([, id]) => id === notification.params?.requestId)?.[0]
    if (requestId === undefined) return undefined
    this.#open.delete(requestId)
    return format({ ...notification, params: { ...notification.params, requestId } })
  }

  /** Withdraws the requests of a host that is gone. */
  withdrawAll(): ReadonlyArray<string> {
    const ids = [...this.#open.keys()]
    this.#open.clear()
    return ids.map((requestId) => format({ method: "$/cancel_request", params: { requestId } }))
  }
}
