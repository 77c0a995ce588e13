/** Faults that hosts really make, each as one edit of the source. They show that the checks can fail. */
export type Checker = "search" | "schedules"

export interface Plant {
  readonly name: string
  /** Under `packages/`. `find` must occur in it exactly once. */
  readonly file: string
  readonly find: string
  readonly put: string
  /** Each of these must catch it. The search sees the turn machine alone. */
  readonly by: ReadonlyArray<Checker>
}

const both = ["search", "schedules"] as const
const advance = "core/src/internal/machine/advance.ts"
const transition = "core/src/internal/machine/transition.ts"

export const plants: ReadonlyArray<Plant> = [
  {
    name: "no final drain",
    file: advance,
    find: `  if (draft.cycle !== "none") return\n  // Only`,
    put: `  if (turn.kind === "command" && !turn.executing) return end(draft, turn, outcomeOf(turn))\n  if (draft.cycle !== "none") return\n  // Only`,
    by: both,
  },
  {
    name: "a barrier that the stream need not reach",
    file: advance,
    find: ` && draft.started >= draft.barrier`,
    put: ``,
    by: both,
  },
  {
    name: "a command ends with its first cycle",
    file: advance,
    find: `if (!turn.executing) return end(`,
    put: `if (!turn.executing || turn.outcome) return end(`,
    by: both,
  },
  {
    name: "a steer does not hold its turn open",
    file: advance,
    find: `pending: [...turn.pending, next]`,
    put: `pending: turn.opener === next ? [next] : turn.pending`,
    by: both,
  },
  {
    name: "a message that could not be withdrawn is forgotten",
    file: advance,
    find: `if (inputIds.length === 0) return\n  draft.debt`,
    put: `if (inputIds) return\n  draft.debt`,
    by: both,
  },
  {
    name: "the next turn does not wait for an interrupt in flight",
    file: advance,
    find: `inFlight ? {`,
    put: `false ? {`,
    by: ["search"],
  },
  {
    name: "no gate",
    file: advance,
    find: `draft.gate = { _tag: "Cutting", id: next.id }`,
    put: ``,
    by: both,
  },
  {
    name: "a staged rollback is forgotten",
    file: transition,
    find: `if (input.staged) draft.debt`,
    put: `if (false) draft.debt`,
    by: both,
  },
  {
    name: "a stop has no deadline",
    file: transition,
    find: `  draft.barrier = "none"\n  draft.actions.push({ _tag: "Deadline" })`,
    put: `  draft.barrier = "none"`,
    by: both,
  },
  {
    name: "a stop forgets the queue",
    file: transition,
    find: `  drop(draft, stopped(intent))\n`,
    put: ``,
    by: both,
  },
  {
    name: "a late request-cancel stops the next turn",
    file: transition,
    find: ` || activity.turn.id !== input.id`,
    put: ``,
    by: both,
  },
  {
    name: "a disconnect taken as Cancel, in the machine",
    file: transition,
    find: `if (activity._tag === "Running") end(draft, activity.turn, stopped("disconnect"))`,
    put: `if (activity._tag === "Running") stop(draft, "cancel")`,
    by: both,
  },
  {
    name: "a disconnect taken as Cancel, on the wire",
    file: "acp/src/internal/prompts.ts",
    find: `if (!peer.connection().signal.aborted) peer.runPastDisconnect(cancel)`,
    put: `peer.runPastDisconnect(cancel)`,
    by: ["schedules"],
  },
  {
    name: "intent kept on the session",
    file: "core/src/InterruptionIntent.ts",
    find: `const reached = [`,
    put: `const add = runs.add.bind(runs)
      runs.add = (id, entry) => (id === sessionId && Effect.runSync(entry.run.abort(intent)), add(id, entry))
      const reached = [`,
    by: ["schedules"],
  },
  {
    name: "a prompt is answered ahead of its updates",
    file: "core/src/internal/turns/interpreter.ts",
    find: `this.feed.after(this.#settle(result))`,
    put: `this.#settle(result)()`,
    by: ["schedules"],
  },
  {
    name: "a request is never withdrawn",
    file: "acp/src/internal/asks.ts",
    find: `return FiberMap.remove(open, keyOf(output))`,
    put: `return Effect.void`,
    by: ["schedules"],
  },
  {
    name: "tool calls are never closed",
    file: "acp/src/internal/translation/tree.ts",
    find: `      return own(moveToBackground(tree, input))`,
    put: `      return [own(moveToBackground(tree, input))[0], []]`,
    by: ["schedules"],
  },
  {
    name: "text is sent again after a gap",
    file: "core/src/internal/events/ledger.ts",
    find: `event.text.slice(part.sent)`,
    put: `event.text.slice(part.state === "ended" && !live ? 0 : part.sent)`,
    by: ["schedules"],
  },
  {
    name: "no catching up after a cut stream",
    file: "core/src/SessionEvents.ts",
    find: `for (const subscriber of subscribers) subscriber.missed()`,
    put: ``,
    by: ["schedules"],
  },
]
