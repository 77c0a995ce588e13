/**
 * Keeps the permissions that the user has granted for one session. A session rule in OpenCode would override the deny
 * rules of the configuration and of the plan agent. Grants are therefore kept in the session's record, and the backend
 * answers the requests that they cover. OpenCode never asks about what a rule denies.
 */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { permissionAsked } from "../events/convert.ts"
import type { Event } from "../events/decode.ts"
import type { Records } from "../sessions/records.ts"
import { type Grant, recordOf } from "../sessions/stored.ts"
import { type Api, data } from "../transport/api.ts"
import { type Call, ignoreNotFound } from "../transport/http.ts"
import * as Wire from "../transport/wire.ts"

type Request = SessionEvent.Of<"PermissionAsked">

/** Remembers what the user has allowed for a session, and applies it. */
export interface Grants {
  /** Grants a session and its subagents the patterns of this request, and allows the open requests that they cover. */
  readonly remember: (sessionId: string, requestId: string) => Effect.Effect<void>
  /** Allows the requests among these events that a grant covers, and returns the other events. */
  readonly withoutGranted: <E extends Event>(events: ReadonlyArray<E>) => Effect.Effect<ReadonlyArray<E>>
}

const Permissions = data(Schema.Array(Wire.Permission))

/** Live events wait this long for a grant to be looked up. After that, the user is asked. */
const lookupDeadline = "3 seconds"

/** As in OpenCode's rules, `*` is any text, `?` is any character, and `rm *` also matches `rm` alone. */
export const matches = (pattern: string, resource: string): boolean => {
  const source = pattern
    .replaceAll(/[.+^${}()|[\]\\]/g, "\\$&")
    .replaceAll("?", ".")
    .replaceAll(/\*+/g, ".*")
    .replace(/ \.\*$/, "( .*)?")
  return new RegExp(`^${source}$`, "s").test(resource)
}

/** No grant covers a request for which a plugin gives a reason, or the user would never see that warning. */
const covers = (grants: ReadonlyArray<Grant>, { action, resources, reason }: Request): boolean =>
  reason === undefined &&
  resources.length > 0 &&
  resources.every((resource) => grants.some((grant) => grant.action === action && matches(grant.pattern, resource)))

/** A fork inherits its source's record, but it is another session. */
const grantsOf = (session: Wire.SessionData): ReadonlyArray<Grant> => {
  const { allowed } = recordOf(session)
  return allowed?.session === session.id ? allowed.grants : []
}

/** Grants are kept in the record of the root session. */
export const makeGrants = (api: Api, records: Records): Grants => {
  const rootOf = (sessionId: string): Call<Wire.SessionData> =>
    Effect.flatMap(api.session(sessionId), (session) =>
      session.parentID === undefined ? Effect.succeed(session) : rootOf(session.parentID),
    )

  const allowIfGranted = Effect.fnUntraced(
    function* (request: Request) {
      if (!covers(grantsOf(yield* rootOf(request.sessionId)), request)) return false
      const path = ["permission", request.requestId, "reply"]
      yield* ignoreNotFound(api.act("POST", request.sessionId, path, { body: { decision: "once" } }))
      return true
    },
    Effect.timeout(lookupDeadline),
    Effect.orElseSucceed(() => false),
  )

  const withoutGranted: Grants["withoutGranted"] = (events) =>
    events.some(({ _tag }) => _tag === "PermissionAsked")
      ? Effect.filter(
          events,
          (event: Event) =>
            event._tag === "PermissionAsked"
              ? Effect.map(allowIfGranted(event), (allowed) => !allowed)
              : Effect.succeed(true),
          { concurrency: 8 },
        )
      : Effect.succeed(events)

  const remember = Effect.fnUntraced(function* (
    sessionId: string,
    requestId: string,
  ): Effect.fn.Return<void, Backend.BackendError> {
    const { directory } = (yield* api.session(sessionId)).location
    const open = (yield* api.json({ method: "GET", path: ["permission", "request"], directory }, Permissions)).data
    const request = open.find(({ id }) => id === requestId)
    if (request === undefined) return
    const added = (request.save ?? []).map((pattern) => ({ action: request.action, pattern }))
    const root = yield* rootOf(sessionId)
    yield* records.update(root.id, (record, session) => {
      const kept = grantsOf(session).filter(
        ({ action, pattern }) => action !== request.action || !request.save?.includes(pattern),
      )
      return { ...record, allowed: { session: root.id, grants: [...kept, ...added] } }
    })
    yield* withoutGranted(open.filter((other) => other !== request).map(permissionAsked))
  })

  return {
    withoutGranted,
    remember: (sessionId, requestId) =>
      Effect.catch(remember(sessionId, requestId), ({ message }) =>
        Effect.logWarning(`A permission was given once, but could not be kept for the session. ${message}`),
      ),
  }
}
