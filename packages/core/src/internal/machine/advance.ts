/** What follows from a state: the next send, the end of a turn or a stop, and whatever waits behind them. */
import type { Kind, Outcome } from "../../Turn.ts"
import { type Activity, type Draft, failed, idle, stopped, type Turn, turnOf, wakePrefix } from "./model.ts"

type Stopping = Extract<Activity, { readonly _tag: "Stopping" }>

export function updateTurn(draft: Draft, change: (turn: Turn) => Partial<Turn>): void {
  const { activity } = draft
  if (activity._tag === "Idle" || !activity.turn) return
  draft.activity = { ...activity, turn: { ...activity.turn, ...change(activity.turn) } }
}

export function release(draft: Draft, inputIds: ReadonlyArray<string>): void {
  for (const inputId of inputIds) draft.actions.push({ _tag: "Release", inputId })
}

function owe(draft: Draft, inputIds: ReadonlyArray<string>): void {
  if (inputIds.length === 0) return
  draft.debt = { ...draft.debt, withdraw: [...new Set([...draft.debt.withdraw, ...inputIds])], fresh: true }
}

/** Answers the turn. What it may have left in the inbox must not reach the next one. */
export function end(draft: Draft, turn: Turn, outcome: Outcome): void {
  owe(draft, draft.activity._tag === "Stopping" ? [...turn.pending, ...turn.strays] : turn.pending)
  draft.actions.push({ _tag: "End", id: turn.id, outcome })
  draft.activity = idle
  draft.barrier = "none"
}

/** Ends a stop that the backend has not confirmed. */
export function giveUp(draft: Draft, stop: Stopping): void {
  if (stop.turn) {
    draft.disowned = stop.turn.sending
    end(draft, stop.turn, stopped(stop.intent))
  }
  if (draft.cycle !== "none") {
    draft.cycle = "abandoned"
    draft.debt = { ...draft.debt, fresh: true }
  }
  draft.behind = true
  // An interrupt in flight could hit the next turn, so that has to wait for it.
  const inFlight = stop.halt === "running" || stop.halt === "stale"
  draft.activity = inFlight ? { ...stop, turn: undefined, expired: true } : idle
  draft.barrier = "none"
}

/** Whether the stream has shown all that the backend did up to the barrier. Asks for one if none is under way. */
function caughtUp(draft: Draft): boolean {
  if (draft.cycle !== "none") return false
  if (draft.barrier === "none") {
    draft.barrier = "asked"
    draft.actions.push({ _tag: "Barrier" })
  }
  return draft.barrier !== "asked" && draft.started >= draft.barrier
}

function outcomeOf(turn: Turn): Outcome {
  if (turn.failure) return failed(turn.failure)
  if (turn.opener === undefined) return turn.outcome ?? { _tag: "Completed" }
  if (turn.outcome && !(turn.fresh && turn.outcome._tag === "Completed")) return turn.outcome
  return failed({ code: "unavailable", message: "The backend stopped before it read the prompt. Send it again." })
}

function advanceTurn(draft: Draft, turn: Turn): void {
  if (turn.sending !== undefined || turn.sweep === "running") return
  const [next, ...unsent] = turn.unsent
  if (next !== undefined) {
    const sweep = turn.sweep === "none" ? "none" : "stale"
    updateTurn(draft, () => ({ unsent, sending: next, pending: [...turn.pending, next], sweep }))
    draft.barrier = "none"
    draft.actions.push({ _tag: "Send", inputId: next })
    return
  }
  if (draft.cycle !== "none") return
  // Only a barrier tells what an executor in the backend has started. A turn that sent all its inputs itself knows.
  const drained = turn.kind === "command" && !turn.executing
  if ((drained || (turn.doubt && turn.pending.length > 0)) && !caughtUp(draft)) return
  if (turn.pending.length > 0 && !turn.doubt && !drained) return
  // Before the end, or a wake could read them outside their turn.
  if (turn.pending.length > 0 && turn.sweep !== "done") {
    updateTurn(draft, () => ({ sweep: "running" }))
    draft.actions.push({ _tag: "Sweep", withdraw: turn.pending })
    return
  }
  if (!turn.executing) return end(draft, turn, outcomeOf(turn))
  owe(draft, turn.pending)
  release(draft, turn.pending)
  updateTurn(draft, () => ({ pending: [], doubt: false }))
}

function advanceStop(draft: Draft, stop: Stopping): void {
  const { turn } = stop
  if (stop.expired) {
    if (stop.halt === "due" || stop.halt === "done") draft.activity = idle
  } else if (stop.halt === "due") {
    // The intent goes first, so that an executor hears it before it sees its cycle end.
    if (draft.signalling > 0) return
    draft.activity = { ...stop, halt: "running" }
    draft.barrier = "none"
    const withdraw = turn ? [...turn.pending, ...turn.strays] : []
    draft.actions.push({ _tag: "Halt", withdraw, background: stop.background })
  } else if (stop.halt === "done" && !turn?.executing && turn?.sending === undefined && caughtUp(draft)) {
    if (turn) return end(draft, turn, stopped(stop.intent))
    draft.activity = idle
    draft.barrier = "none"
  }
}

function start(draft: Draft, id: string, kind: Kind, opener?: string): void {
  const turn: Turn = {
    id,
    kind,
    executing: kind === "command",
    opener,
    fresh: false,
    unsent: opener === undefined ? [] : [opener],
    sending: undefined,
    pending: [],
    strays: [],
    doubt: false,
    sweep: "none",
    begun: kind === "wake",
    outcome: undefined,
    failure: undefined,
  }
  draft.activity = { _tag: "Running", turn }
  draft.barrier = "none"
  draft.actions.push({ _tag: "Start", id, kind })
  advanceTurn(draft, turn)
}

/** A cut never waits for a turn: by the time that ended, it would cut something that the caller has not seen. */
function refuseCuts(draft: Draft): void {
  const turn = turnOf(draft)
  const reason = turn?.kind === "wake" ? "wake" : "turn"
  let behindTurn = turn !== undefined
  draft.queue = draft.queue.filter(({ _tag, id }) => {
    if (_tag !== "Cut") return (behindTurn = true)
    if (behindTurn) draft.actions.push({ _tag: "RefuseCut", id, reason })
    return !behindTurn
  })
}

function advanceQueue(draft: Draft): void {
  const [next, ...rest] = draft.queue
  if (next?._tag === "Cut") {
    draft.queue = rest
    draft.gate = { _tag: "Cutting", id: next.id }
    draft.actions.push({ _tag: "GrantCut", id: next.id })
    return
  }
  const { withdraw, clear, fresh } = draft.debt
  const interrupt = draft.cycle === "abandoned"
  if (interrupt || clear || withdraw.length > 0) {
    if (!next && !fresh) return
    draft.gate = { _tag: "Cleaning", before: next?.id }
    draft.debt = { withdraw, clear, fresh: false }
    draft.actions.push({ _tag: "Clean", interrupt, withdraw, clear })
  } else if (next && (!draft.behind || caughtUp(draft))) {
    draft.queue = rest
    draft.behind = false
    draft.fenced = false
    draft.disowned = undefined
    if (next._tag === "Prompt") start(draft, next.id, "prompt", next.inputId)
    else start(draft, next.id, "command")
  }
}

export function advance(draft: Draft): void {
  if (draft.activity._tag === "Running") advanceTurn(draft, draft.activity.turn)
  else if (draft.activity._tag === "Stopping") advanceStop(draft, draft.activity)
  if (draft.closed) return
  if (draft.activity._tag === "Idle" && draft.cycle === "working") {
    start(draft, `${wakePrefix}${draft.started}.${++draft.wakes}`, "wake")
  }
  refuseCuts(draft)
  if (draft.activity._tag === "Idle" && draft.gate._tag === "Open" && draft.signalling === 0) advanceQueue(draft)
}
