/** How a runtime reaches the `Sessions` that it belongs to, in order to start and follow its children. */
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { BackendError, SessionInfo } from "../../Backend.ts"
import type { Refused } from "../../Turn.ts"
import { CurrentChoice } from "../agents/agent.ts"
import type { CreateOptions } from "../createSession.ts"
import type { Services } from "../runtime/services.ts"
import type { Attachment, AttachOptions } from "../sessionApi.ts"

/** The calls of `Sessions` that a runtime uses. */
export interface SessionAccess {
  readonly create: (options: CreateOptions) => Effect.Effect<SessionInfo, BackendError>
  readonly attach: (
    sessionId: string,
    options?: AttachOptions,
  ) => Effect.Effect<Attachment, BackendError | Refused, Scope.Scope>
}

/** `Sessions` is made after the context of its runtimes. It puts this in that context, and completes it once it exists. */
export class OwnSessions extends Context.Service<OwnSessions, Deferred.Deferred<SessionAccess>>()(
  "acp-lifetime/OwnSessions",
) {}

/**
 * The sessions that a runtime belongs to. Each call is made on behalf of the runtime's agent, so that on a host with launches
 * a child gets its parent's variables, and never those of the client that has caused the call.
 */
export const sessionsOf = ({ context, choice }: Services): Effect.Effect<SessionAccess> =>
  Effect.map(Deferred.await(Context.getUnsafe(context, OwnSessions)), (sessions) => ({
    create: (options) => Effect.provideService(sessions.create(options), CurrentChoice, choice),
    attach: (sessionId, options) => Effect.provideService(sessions.attach(sessionId, options), CurrentChoice, choice),
  }))
