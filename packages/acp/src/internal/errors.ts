/** The one place where typed errors become JSON-RPC errors. */
import type { Backend, History, Turn } from "@acp-lifetime/core"
import { RequestError } from "@agentclientprotocol/sdk/unstable"
import * as Data from "effect/Data"
import * as Size from "./size.ts"

export class InvalidParams extends Data.TaggedError("InvalidParams")<{
  readonly message: string
  readonly data: Readonly<Record<string, string>>
}> {}

/** The method needs an ability that the backend lacks. */
export class Unsupported extends Data.TaggedError("Unsupported")<{ readonly method: string }> {}

export class TurnFailed extends Data.TaggedError("TurnFailed")<{ readonly code: string; readonly message: string }> {}

export type AgentError =
  | InvalidParams
  | Unsupported
  | TurnFailed
  | Backend.BackendError
  | Turn.Refused
  | Turn.Busy
  | History.NoSuchCut

export const sessionNotFound = (sessionId: string): InvalidParams =>
  new InvalidParams({ message: `session not found: ${sessionId}`, data: { sessionId } })

export const toRequestError = (error: AgentError): RequestError => {
  const message = Size.label(error.message)
  switch (error._tag) {
    case "InvalidParams":
      return RequestError.invalidParams(Size.raw(error.data), message)
    case "Unsupported":
      return RequestError.methodNotFound(error.method)
    case "TurnFailed":
      // A provider's own words on a bad key tend to quote it.
      return error.code === "auth"
        ? RequestError.authRequired({}, "provider authentication required")
        : RequestError.internalError({ service: "session", errorName: error.code }, message)
    default: {
      const isClients =
        error._tag === "NoSuchCut" || ["not-found", "invalid", "too-large", "closed"].includes(error.reason)
      const data = { reason: error.reason }
      return isClients ? RequestError.invalidParams(data, message) : RequestError.internalError(data, message)
    }
  }
}

/** A defect's own message may hold anything, so it goes to the log alone. */
export const unexpected = (): RequestError =>
  RequestError.internalError({ reason: "defect" }, "the agent hit a bug; its log has the details")
