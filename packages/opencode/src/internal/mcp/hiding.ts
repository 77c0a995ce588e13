/** Writes the rules that hide other sessions' MCP servers from a session. Its record names them, so that they can be removed. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import type { Records } from "../sessions/records.ts"
import { isWritable, recordOf, withRecord } from "../sessions/stored.ts"
import type { Api } from "../transport/api.ts"
import { ignoreNotFound } from "../transport/http.ts"
import { rulesHiding } from "./names.ts"

/** Hides these servers, and no others. A subagent copies its parent's rules only when it is made, so each is changed too. */
export const hideServers = Effect.fnUntraced(function* (
  api: Api,
  records: Records,
  sessionId: string,
  names: ReadonlyArray<string>,
): Effect.fn.Return<void, Backend.BackendError> {
  yield* records.patch(sessionId, (session) => {
    const record = recordOf(session)
    const rules = names.flatMap(rulesHiding)
    const replaced = [...(record.hiddenServers ?? []).flatMap(rulesHiding), ...rules]
    const others = (session.permissions ?? []).filter((rule) => !replaced.some((old) => Equal.equals(old, rule)))
    const hiddenServers = names.length > 0 ? names : undefined
    return {
      metadata: isWritable(session) ? withRecord(session, { ...record, hiddenServers }) : session.metadata,
      // The last matching rule wins.
      permissions: [...others, ...rules],
    }
  })
  const children = yield* api.children(sessionId)
  yield* Effect.forEach(children, ({ id }) => ignoreNotFound(hideServers(api, records, id, names)), { concurrency: 8 })
})
