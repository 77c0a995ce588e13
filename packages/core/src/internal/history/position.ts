/** Finds the place in a list of turns that a caller's `Cut` names. */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type { Entry } from "./boundaries.ts"

/** Where to cut: before a turn, after a turn, or before the last so many turns. */
export const Cut = Schema.Union(
  [
    Schema.Struct({ before: Schema.String }),
    Schema.Struct({ after: Schema.String }),
    Schema.Struct({ last: Schema.Int }),
  ],
  // A value that names two places is refused, since the wrong one could remove turns.
  { mode: "oneOf" },
)
export type Cut = typeof Cut.Type

/** The session has no such place to cut. `History.turns` lists the turns that it has. */
export class NoSuchCut extends Schema.TaggedError<NoSuchCut>()("NoSuchCut", {
  reason: Schema.Literals(["unknown-turn", "too-few-turns", "subagent"]),
  message: Schema.String,
}) {}

/** Whether the latest turns of a session are enough to find the cut. */
export const liesWithin =
  (cut: Cut) =>
  (turns: ReadonlyArray<Entry>): boolean =>
    "last" in cut
      ? Number.isInteger(cut.last) && cut.last >= 0 && cut.last <= turns.length
      : turns.some(({ turnId }) => turnId === ("before" in cut ? cut.before : cut.after))

/** Counts the turns that lie before the cut. */
export function position(turns: ReadonlyArray<Entry>, cut: Cut): Effect.Effect<number, NoSuchCut> {
  if ("last" in cut) {
    if (liesWithin(cut)(turns)) return Effect.succeed(turns.length - cut.last)
    const message = `The session has ${turns.length} ${turns.length === 1 ? "turn" : "turns"}, so ${cut.last} cannot be cut off.`
    return Effect.fail(new NoSuchCut({ reason: "too-few-turns", message }))
  }
  const turnId = "before" in cut ? cut.before : cut.after
  const index = turns.findIndex((turn) => turn.turnId === turnId)
  if (index >= 0) return Effect.succeed("before" in cut ? index : index + 1)
  const message = `The session has no turn ${turnId}. It may have been rolled back, or have never reached the model.`
  return Effect.fail(new NoSuchCut({ reason: "unknown-turn", message }))
}
