/** The one place where typed errors become JSON-RPC errors. */
import type { Backend, SessionEvent, History, Turn } from "@acp-lifetime/core"
import { RequestError } from "@agentclientprotocol/sdk/unstable"
import * as Data from "effect/Data"
import * as Effect from "effect/Effect"
import { authenticationRequired } from "../session/credentials.ts"
import * as Size from "../transport/frameSize.ts"

/** The request is wrong as it stands. */
export class InvalidParams extends Data.TaggedError("InvalidParams")<{
  readonly message: string
  readonly data: Readonly<Record<string, string>>
}> {}

/** The method needs an ability that the backend lacks. */
export class Unsupported extends Data.TaggedError("Unsupported")<{ readonly method: string }> {}

/** The session does not exist, or the client does not have it open. */
export class SessionNotFound extends Data.TaggedError("SessionNotFound")<{ readonly sessionId: string }> {}

/** The backend has no model to call until the user has logged in. */
export class LoginRequired extends Data.TaggedError("LoginRequired") {}

/** A turn ended in a failure for which ACP has no stop reason. */
export class TurnFailed extends Data.TaggedError("TurnFailed")<SessionEvent.Failure> {}

/** A prompt was stopped or withdrawn before it had entered the conversation. */
export class Cancelled extends Data.TaggedError("Cancelled") {}

/** A JSON-RPC error that the client gets unchanged. */
export class ProtocolError extends Data.TaggedError("ProtocolError")<{
  readonly code: number
  readonly message: string
  readonly data: unknown
}> {}

/** All that a request can fail with. */
export type AgentError =
  | InvalidParams
  | SessionNotFound
  | LoginRequired
  | Unsupported
  | Cancelled
  | TurnFailed
  | ProtocolError
  | Backend.BackendError
  | Turn.Refused
  | Turn.Busy
  | History.NoSuchCut

/** The error for this session. */
export const sessionNotFound = (sessionId: string): SessionNotFound => new SessionNotFound({ sessionId })

/** For an operation in which the only thing that the backend can fail to find is this session. */
export const orSessionNotFound = <A>(
  sessionId: string,
  effect: Effect.Effect<A, AgentError>,
): Effect.Effect<A, AgentError> =>
  Effect.mapError(effect, (error) =>
    error._tag === "BackendError" && error.reason === "not-found" ? sessionNotFound(sessionId) : error,
  )

/** ACP's code for a resource that was not found. */
const notFound = -32002

/** A usage limit keeps the backend's own name for it, which is what a client of that backend knows. */
const errorNameOf = ({ code, details }: TurnFailed): unknown => (code === "usage-limit" && details?.type) || code

/** The JSON-RPC error that tells a client what to do about this error. */
export const toRequestError = (error: AgentError): RequestError => {
  const message = Size.label(error.message)
  switch (error._tag) {
    case "InvalidParams":
      return RequestError.invalidParams(Size.raw(error.data), message)
    case "SessionNotFound": {
      const sessionId = Size.label(error.sessionId)
      return new RequestError(notFound, `Resource not found: session not found: ${sessionId}`, { sessionId })
    }
    case "LoginRequired":
      return RequestError.authRequired({}, "no provider is logged in")
    case "ProtocolError":
      return new RequestError(error.code, message, error.data)
    case "Unsupported":
      return RequestError.methodNotFound(error.method)
    case "Cancelled":
      return RequestError.requestCancelled({}, "the message was not added to the conversation")
    case "TurnFailed":
      return error.code === "auth"
        ? RequestError.authRequired({}, authenticationRequired)
        : RequestError.internalError({ service: "session", errorName: errorNameOf(error) }, message)
    default: {
      const isClients =
        error._tag === "NoSuchCut" || ["not-found", "invalid", "too-large", "closed"].includes(error.reason)
      const data = { reason: error.reason }
      return isClients ? RequestError.invalidParams(data, message) : RequestError.internalError(data, message)
    }
  }
}

/**
 * The error that the client gets for a defect. The defect's own message may hold anything, so that message is only
 * logged.
 */
export const unexpected = (): RequestError =>
  RequestError.internalError({ reason: "defect" }, "the agent hit a bug; its log has the details")
