/** The plan that a tool may put in its result's `metadata.acp.plan`. */
import type { SessionEvent } from "@acp-lifetime/core"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as Size from "../transport/frameSize.ts"
import { flattenedChild, send, type SessionState } from "./state.ts"
import type { Output } from "./types.ts"

const _meta = Schema.optionalKey(Schema.NullOr(Schema.Record(Schema.String, Schema.Unknown)))
const Entries = Schema.mutable(
  Schema.Array(
    Schema.Struct({
      content: Schema.String,
      priority: Schema.Literals(["high", "medium", "low"]),
      status: Schema.Literals(["pending", "in_progress", "completed"]),
      _meta,
    }),
  ),
)
const decodePlan = Schema.decodeUnknownOption(
  Schema.Struct({ acp: Schema.Struct({ plan: Schema.Union([Entries, Schema.Struct({ entries: Entries, _meta })]) }) }),
)

/** Shows the plan in a result. Each plan replaces the last, so a flattened subagent's would wipe out the root's. */
export const planOf = (
  state: SessionState,
  { metadata, error }: SessionEvent.Of<"ToolEnded">,
): ReadonlyArray<Output> => {
  if (metadata?.acp === undefined || error !== undefined || flattenedChild(state)) return []
  const plan = Option.getOrUndefined(decodePlan(metadata))?.acp.plan
  if (!plan || !Size.fits(plan)) return []
  return [send(state, { sessionUpdate: "plan", ...(Array.isArray(plan) ? { entries: plan } : plan) })]
}
