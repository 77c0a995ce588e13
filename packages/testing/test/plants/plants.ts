/** Faults that hosts really make, each as one edit of the source. They show that the checks can fail. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import type { Checker } from "./checkers.ts"

export interface Plant {
  readonly name: string
  /** Under `packages/`. `find` must occur in it exactly once. */
  readonly file: string
  readonly find: string
  readonly put: string
  /** Each of these must catch it. The search sees the turn machine alone. */
  readonly by: ReadonlyArray<Checker>
  /** The scene in which the search must catch it. Without one, any scene of `npm test` will do. */
  readonly scene?: string
}

/** In how many places the plant's file holds the text that the plant replaces. */
export function placesOf({ file, find }: Plant): number {
  const source = readFileSync(join(import.meta.dirname, "../../..", file), "utf8").replaceAll("\r\n", "\n")
  return source.split(find).length - 1
}

const machine = "core/src/internal/machine"
const runtime = "core/src/internal/runtime"

export const plants: ReadonlyArray<Plant> = [
  {
    name: "the queue goes on during a pause",
    file: `${machine}/queue.ts`,
    find: `draft.isPaused && first`,
    put: `false && first`,
    by: ["search"],
    scene: "prompt, usage limit, prompt; 0 faults",
  },
  {
    name: "moving a queued turn does nothing",
    file: `${machine}/transition.ts`,
    find: `return Queue.move(draft, fact)`,
    put: `return`,
    by: ["search"],
    scene: "prompt, prompt, command, move, edit; 0 faults",
  },
  {
    name: "an edit of the queue is ignored",
    file: `${machine}/transition.ts`,
    find: `? fact.queued : queued`,
    put: `? queued : queued`,
    by: ["search"],
    scene: "prompt, prompt, command, move, edit; 0 faults",
  },
  {
    name: "a disconnect ends a command that asked to continue",
    file: `${machine}/transition.ts`,
    find: ` && !turnContinues`,
    put: ``,
    by: ["search"],
    scene: "command, prompt, disconnect that continues, executor's message, attach, cut; 0 faults",
  },
  {
    name: "a failed stop is not repeated",
    file: `${machine}/queue.ts`,
    find: `if (owesStop(draft)) draft.actions`,
    put: `if (false) draft.actions`,
    by: ["search"],
    scene: "prompt, cancel, outage; 1 fault",
  },
  {
    name: "a restart ignores an unconfirmed stop",
    file: `${machine}/stream.ts`,
    find: `if (!fact.stopIsUnconfirmed) return`,
    put: `return`,
    by: ["search"],
    scene: "prompt, cancel, host restart, command; 0 faults",
  },
  {
    name: "stopped work that the backend resumes runs on",
    file: `${machine}/stream.ts`,
    find: `if (draft.resumptionIsFenced && draft.activity._tag === "Idle")`,
    put: `if (false)`,
    by: ["search"],
    scene: "prompt, resuming restart, stop, prompt; 0 faults",
  },
  {
    name: "close stops another host's turn",
    file: `${machine}/stop.ts`,
    find: `intent === "close" && draft.latestTurnIsForeign`,
    put: `false`,
    by: ["search"],
    scene: "another host's prompt, prompt, stop; 0 faults",
  },
  {
    name: "one host's fence stops another's prompt",
    file: `${machine}/stream.ts`,
    find: `if (sender === "another host" || (origin`,
    put: `if ((origin`,
    by: ["search"],
    scene: "deaf command, cancel, another host's prompt; 1 fault",
  },
  {
    name: "a fence stops a subagent's report",
    file: `${machine}/stream.ts`,
    find: ` || (origin !== "user" && origin !== "synthetic")) return false`,
    put: `) return false`,
    by: ["search"],
    scene: "deaf command, wake, cancel, wake; 0 faults",
  },
  {
    name: "the finalizers are let go as soon as the executor returns",
    file: `${machine}/turn.ts`,
    find: `if (purpose.phase === "running") draft.barrier = "none"`,
    put: `if (purpose.phase === "running") draft.actions.push({ _tag: "Drained" })`,
    by: ["search"],
    scene: "any, any; 0 faults",
  },
  {
    name: "the next turn does not wait for an interrupt in flight",
    file: `${machine}/stop.ts`,
    find: `haltIsUnderWay ? {`,
    put: `false ? {`,
    by: ["search"],
    scene: "prompt, cancel, command; 1 fault",
  },
  {
    name: "a slow consumer gets a tool's result without its content",
    file: "core/src/internal/consumers/placeholder.ts",
    find: `return event?._tag === update._tag ? event : update`,
    put: `return update`,
    by: ["shared"],
  },
  {
    name: "a joiner does not get the reply so far",
    file: "core/src/internal/consumers/audience.ts",
    find: `this.reply.addTo(events)`,
    put: `events`,
    by: ["shared"],
  },
  {
    name: "a result waits for every consumer",
    file: `${runtime}/fromConsumers/attachment.ts`,
    find: `if (hasUpdates) mailbox.afterUpdates(answer)`,
    put: `if (hasUpdates) [...runtime.attachments].reduce((next, each) => () => each.afterUpdates(next), answer)()`,
    by: ["shared"],
  },
  {
    name: "every answer is sent to the backend",
    file: `${runtime}/state/openRequests.ts`,
    find: `if (open.delivery) {`,
    put: `if (false) {`,
    by: ["shared"],
  },
  {
    name: "a restart loses the queue",
    file: "core/src/internal/journal/recovery.ts",
    find: `of record.queue)`,
    put: `of [])`,
    by: ["shared"],
  },
  {
    name: "a restart runs a command that was cut off again",
    file: `${runtime}/actions/recordWork.ts`,
    find: `running: notBegun ? undefined : startedTurn(runtime),`,
    put: `running: undefined, queue: [runtime.turn?.submission ?? [], runtime.queued].flat().map(({ turnId, request }) => ({ turnId, request })),`,
    by: ["shared"],
  },
  {
    name: "a resumed command repeats its cycles",
    file: `${runtime}/fromConsumers/cycle.ts`,
    find: `JSON.stringify([turn.id, key, attempt])`,
    put: `crypto.randomUUID()`,
    by: ["shared"],
  },
  {
    name: "a command that was cut off is not reported",
    file: "core/src/internal/journal/recovery.ts",
    find: `journal.addEnded(ended)`,
    put: `if (fate._tag === "Ended") journal.addEnded(ended)`,
    by: ["shared"],
  },
  {
    name: "the journal forgets an unconfirmed stop",
    file: `${runtime}/actions/recordWork.ts`,
    find: `stopIsUnconfirmed: stopIsUnconfirmed(runtime.machine.state)`,
    put: `stopIsUnconfirmed: false`,
    by: ["shared"],
  },
  {
    name: "work does not go on unattended",
    file: `${runtime}/registry.ts`,
    find: `services.whenUnattended === "disconnect"`,
    put: `true`,
    by: ["shared"],
  },
  {
    name: "one client's close stops the others' work",
    file: "acp/src/internal/connection/openSessions.ts",
    find: `entry.session.attachment.isShared?.()`,
    put: `false`,
    by: ["shared"],
  },
  {
    name: "the executor's finalizers precede the drain",
    file: "core/src/internal/commandLifetime.ts",
    find: `const scope = yield* Scope.make()`,
    put: `const scope = yield* Scope.make("parallel")`,
    by: ["shared"],
  },
  {
    name: "a backend call that dies counts as done",
    file: "core/src/internal/calls.ts",
    find: `new BackendError({ reason: "failed", message: "The backend failed unexpectedly. The log has the details." })`,
    put: `Effect.void`,
    by: ["shared"],
  },
  {
    name: "no final drain",
    file: `${machine}/turn.ts`,
    find: `  if (cycleRuns(draft)) return\n`,
    put: `  if (purpose.kind === "command" && !executorIsBusy(turn)) return endTurn(draft, turn, outcomeOf(turn))\n  if (cycleRuns(draft)) return\n`,
    by: ["search", "solo"],
  },
  {
    name: "a barrier that the stream need not reach",
    file: `${machine}/draft.ts`,
    find: ` && draft.latestStart >= draft.barrier`,
    put: ``,
    by: ["search", "solo"],
  },
  {
    name: "a command ends with its first cycle",
    file: `${machine}/turn.ts`,
    find: `if (!executorIsBusy(turn)) return finishTurn(`,
    put: `if (!executorIsBusy(turn) || turn.latestCycle) return finishTurn(`,
    by: ["search", "solo"],
  },
  {
    name: "a steer does not hold its turn open",
    file: `${machine}/turn.ts`,
    find: `unread: [...unread, inputId]`,
    put: `unread: unreadPromptOf(turnOf(draft)) === inputId ? [inputId] : unread`,
    by: ["search", "solo"],
  },
  {
    name: "a message that could not be withdrawn is forgotten",
    file: `${machine}/draft.ts`,
    find: `if (inputIds.length === 0) return`,
    put: `if (inputIds) return`,
    by: ["search", "solo"],
  },
  {
    name: "no gate",
    file: `${machine}/queue.ts`,
    find: `draft.gate = { _tag: "Cutting", id: next.id }`,
    put: ``,
    by: ["search", "solo"],
  },
  {
    name: "a staged rollback is forgotten",
    file: `${machine}/queue.ts`,
    find: `if (staged) draft.cleanup`,
    put: `if (false) draft.cleanup`,
    by: ["search", "solo"],
    scene: "cut, wake, steer, prompt; 1 fault",
  },
  {
    name: "a stop has no deadline",
    file: `${machine}/stop.ts`,
    find: `  draft.barrier = "none"\n  draft.actions.push({ _tag: "StartDeadline" })`,
    put: `  draft.barrier = "none"`,
    by: ["search", "solo"],
  },
  {
    name: "a stop forgets the queue",
    file: `${machine}/stop.ts`,
    find: `  dropQueued(draft, stopped(intent, cause))\n`,
    put: ``,
    by: ["search", "solo"],
  },
  {
    name: "a late request-cancel stops the next turn",
    file: `${machine}/stop.ts`,
    find: ` || activity.turn.id !== turnId`,
    put: ``,
    by: ["search", "solo"],
    scene: "prompt, command, host restart, stop; 0 faults",
  },
  {
    name: "a disconnect taken as Cancel, in the machine",
    file: `${machine}/transition.ts`,
    find: `endTurn(draft, activity.turn, stopped("disconnect"))`,
    put: `Stop.stop(draft, { _tag: "Stop", intent: "cancel" })`,
    by: ["search", "solo"],
  },
  {
    name: "a disconnect taken as Cancel, on the wire",
    file: "acp/src/internal/session/promptSteps.ts",
    find: `if (!peer.connection().signal.aborted) withdraw()`,
    put: `withdraw()`,
    by: ["solo"],
  },
  {
    name: "intent kept on the session",
    file: "core/src/InterruptionIntent.ts",
    find: `const reached = [`,
    put: `const add = runs.add.bind(runs)\n      runs.add = (id, entry) => (id === sessionId && Effect.runSync(entry.run.abort(intent)), add(id, entry))\n      const reached = [`,
    by: ["solo"],
  },
  {
    name: "a prompt is answered ahead of its updates",
    file: `${runtime}/fromConsumers/attachment.ts`,
    find: `if (hasUpdates) mailbox.afterUpdates(answer)`,
    put: `if (hasUpdates) answer()`,
    by: ["solo"],
  },
  {
    name: "a request is never withdrawn",
    file: "acp/src/internal/session/clientRequests.ts",
    find: `return FiberMap.remove(open, keyOf(output))`,
    put: `return Effect.void`,
    by: ["shared"],
  },
  {
    name: "tool calls are never closed",
    file: "acp/src/internal/translation/tree.ts",
    find: `      return own(moveToBackground(tree, input))`,
    put: `      return [own(moveToBackground(tree, input))[0], []]`,
    by: ["solo"],
  },
  {
    name: "text is sent again after a gap",
    file: "core/src/internal/events/ledger.ts",
    find: `event.text.slice(part.sent)`,
    put: `event.text.slice(part.state === "ended" && !live ? 0 : part.sent)`,
    by: ["solo"],
  },
  {
    name: "no catching up after a cut stream",
    file: "core/src/SessionEvents.ts",
    find: `const present = [...subscribers]`,
    put: `const present = []`,
    by: ["solo"],
  },
]
