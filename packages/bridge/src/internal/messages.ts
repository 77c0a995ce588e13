/** As much of JSON-RPC as a bridge has to understand. Whatever else is wrong with a message is the host's to report. */
export type Id = string | number | null

export interface Params {
  readonly sessionId?: string
  readonly requestId?: Id
  readonly _meta?: object | null
  readonly [field: string]: unknown
}

export interface Message {
  readonly id?: Id
  readonly method?: string
  readonly params?: Params | null
  readonly result?: Params | null
  readonly error?: { readonly code: number; readonly message: string; readonly data?: unknown }
}

export interface Request extends Message {
  readonly id: Id
  readonly method: string
}

export const isRequest = (message: Message): message is Request =>
  message.id !== undefined && message.method !== undefined

/** A line that is no JSON object gives a message without fields. */
export const parse = (line: string): Message => {
  try {
    return (JSON.parse(line) as Message | null) ?? {}
  } catch {
    return {}
  }
}

export const format = (message: Message): string => JSON.stringify({ jsonrpc: "2.0", ...message })

export const errorResponse = (id: Id, message: string): string =>
  format({ id, error: { code: -32603, message, data: { reason: "unavailable" } } })

/** A `session/update`. */
export const sessionUpdate = (sessionId: string, update: object): string =>
  format({ method: "session/update", params: { sessionId, update } })
