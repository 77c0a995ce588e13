/** The rules of a session's turns, as a pure function from a state and an input to a state and actions. */
import type { UserIntent } from "../../InterruptionIntent.ts"
import type { Outcome } from "../../Turn.ts"
import { advance, end, giveUp, release, updateTurn } from "./advance.ts"
import {
  type Action,
  type Draft,
  failed,
  type Input,
  type State,
  stopped,
  takesSteers,
  turnOf,
  type Waiting,
} from "./model.ts"

type Of<Tag extends Input["_tag"]> = Extract<Input, { readonly _tag: Tag }>

const without = (ids: ReadonlyArray<string>, ...gone: ReadonlyArray<string>): ReadonlyArray<string> =>
  ids.filter((id) => !gone.includes(id))

/** Answers the queued turns that match. Cuts stay. */
function drop(draft: Draft, outcome: Outcome, matches: (waiting: Waiting) => boolean = () => true): void {
  const dropped = draft.queue.filter((waiting) => waiting._tag !== "Cut" && matches(waiting))
  draft.queue = draft.queue.filter((waiting) => !dropped.includes(waiting))
  for (const { id } of dropped) draft.actions.push({ _tag: "Drop", id, outcome })
}

function signal(draft: Draft, intent: UserIntent): void {
  draft.signalling += 1
  draft.actions.push({ _tag: "Signal", intent })
}

function beginStop(draft: Draft, intent: UserIntent): void {
  const turn = turnOf(draft)
  if (turn) release(draft, turn.unsent)
  const background = intent === "close" || intent === "delete"
  draft.activity = {
    _tag: "Stopping",
    turn: turn && { ...turn, unsent: [] },
    intent,
    background,
    halt: "due",
    expired: false,
  }
  draft.barrier = "none"
  draft.actions.push({ _tag: "Deadline" })
}

/** Something has reached the backend that an earlier halt may have missed. */
function haltAgain(draft: Draft): void {
  const { activity } = draft
  if (activity._tag !== "Stopping" || activity.halt === "stale") return
  draft.activity = { ...activity, halt: activity.halt === "running" ? "stale" : "due" }
}

function stop(draft: Draft, intent: Of<"Stop">["intent"]): void {
  const { activity } = draft
  drop(draft, stopped(intent))
  if (activity._tag !== "Stopping") {
    signal(draft, intent)
    if (activity._tag === "Running" || intent !== "cancel" || draft.cycle !== "none") beginStop(draft, intent)
  } else if (intent !== "cancel") {
    signal(draft, intent)
    if (activity.expired) draft.actions.push({ _tag: "Deadline" })
    draft.activity = { ...activity, background: true, expired: false }
    haltAgain(draft)
  } else if (!activity.turn) signal(draft, intent)
}

function forget(draft: Draft, ...inputIds: ReadonlyArray<string>): void {
  updateTurn(draft, ({ pending, strays }) => ({
    pending: without(pending, ...inputIds),
    strays: without(strays, ...inputIds),
  }))
  draft.debt = { ...draft.debt, withdraw: without(draft.debt.withdraw, ...inputIds) }
}

function admitted(draft: Draft, { inputId, origin, turnId }: Of<"Admitted">): void {
  const turn = turnOf(draft)
  // Another host's prompt is the user's next message too.
  if (!turn && turnId !== undefined && inputId !== draft.disowned) draft.fenced = false
  if (turn?.opener === inputId) updateTurn(draft, () => ({ fresh: true }))
  if (!turn || turn.pending.includes(inputId)) return
  // A wake may be the turn of a host that is gone, whose steers a stop must then take with it.
  const belongs =
    turnId === undefined
      ? turn.kind === "command" && origin !== "background"
      : turnId === turn.id || turn.kind === "wake"
  if (!belongs) return
  updateTurn(draft, ({ strays }) => ({ strays: [...strays, inputId] }))
  haltAgain(draft)
}

function delivered(draft: Draft, { inputId, origin }: Of<"Delivered">): void {
  const turn = turnOf(draft)
  const spoken = origin === "user" || origin === "synthetic"
  if (turn && !turn.begun && spoken && (turn.pending.includes(inputId) || turn.strays.includes(inputId))) {
    updateTurn(draft, () => ({ begun: true }))
    draft.actions.push({ _tag: "Begun", id: turn.id, inputId })
  }
  if (turn?.opener === inputId) updateTurn(draft, () => ({ opener: undefined, failure: undefined }))
  forget(draft, inputId)
  if (draft.cycle === "empty" && origin !== "control") draft.cycle = "working"
  const unwanted = inputId === draft.disowned || (draft.fenced && spoken)
  if (unwanted && draft.activity._tag === "Idle" && !draft.closed) beginStop(draft, "cancel")
}

function withdrawn(draft: Draft, { inputId }: Of<"Withdrawn">): void {
  const turn = turnOf(draft)
  if (turn?.pending.includes(inputId)) release(draft, [inputId])
  if (turn?.opener === inputId && turn.sweep === "none") {
    updateTurn(draft, () => ({ outcome: { _tag: "Interrupted", reason: "user" } }))
  }
  forget(draft, inputId)
}

function halted(draft: Draft, input: Of<"Halted">): void {
  const { activity } = draft
  if (activity._tag !== "Stopping") return
  const stale = activity.halt === "stale"
  draft.activity = { ...activity, halt: stale ? "due" : "done" }
  // Withdrawing an input that was still on its way proves nothing.
  if (!stale && !activity.expired) forget(draft, ...input.withdrawn.filter((id) => id !== activity.turn?.sending))
}

function cycleEnded(draft: Draft, { outcome }: Of<"CycleEnded">): void {
  const counts = draft.cycle === "working" || outcome._tag !== "Completed"
  updateTurn(draft, (turn) => ({
    doubt: turn.pending.length > 0,
    outcome: counts ? outcome : (turn.outcome ?? outcome),
  }))
  draft.cycle = "none"
}

function sendFailed(draft: Draft, { failure, uncertain }: Of<"SendFailed">): void {
  const turn = turnOf(draft)
  if (turn?.sending === undefined) return
  if (turn.opener === turn.sending) {
    // The steers behind it would begin a turn whose prompt is missing.
    release(draft, turn.unsent)
    updateTurn(draft, () => ({ failure, unsent: [] }))
  }
  updateTurn(draft, ({ doubt }) => ({ sending: undefined, doubt: doubt || uncertain }))
  if (uncertain) return haltAgain(draft)
  release(draft, [turn.sending])
  forget(draft, turn.sending)
}

/** Ends the turn or the stop without the backend's word. */
function abandon(draft: Draft, outcome: Outcome): void {
  const { activity } = draft
  if (activity._tag === "Stopping") return giveUp(draft, activity)
  if (activity._tag === "Running") end(draft, activity.turn, outcome)
  // Should the cycle turn out to be alive, its next output begins a wake.
  if (draft.cycle === "working") draft.cycle = "empty"
}

function apply(draft: Draft, input: Input): void {
  const { activity, gate } = draft
  switch (input._tag) {
    case "Enqueue":
      draft.queue = [...draft.queue, input.waiting]
      return
    case "Replace":
      draft.queue = draft.queue.map((waiting) => (waiting.id === input.waiting.id ? input.waiting : waiting))
      return
    case "Move": {
      // Cuts are always at the front, since one behind a turn is refused.
      const cuts = draft.queue.filter(({ _tag }) => _tag === "Cut").length
      const others = draft.queue.filter(({ id }) => id !== input.id)
      const moved = draft.queue.filter(({ id }) => id === input.id)
      draft.queue = others.toSpliced(cuts + Math.max(0, input.index), 0, ...moved)
      return
    }
    case "Steer":
      if (!takesSteers(draft)) return release(draft, [input.inputId])
      return updateTurn(draft, ({ unsent }) => ({ unsent: [...unsent, input.inputId] }))
    case "Stop":
      return stop(draft, input.intent)
    case "CancelRequest":
      drop(draft, stopped("request-cancel"), ({ id }) => id === input.id)
      if (activity._tag !== "Running" || activity.turn.id !== input.id) return
      signal(draft, "request-cancel")
      return beginStop(draft, "request-cancel")
    case "CutOver":
      draft.queue = draft.queue.filter(({ id }) => id !== input.id)
      if (gate._tag === "Cutting" && gate.id === input.id) draft.gate = { _tag: "Open" }
      if (input.staged) draft.debt = { ...draft.debt, clear: true }
      return
    case "Disconnect":
      draft.closed = true
      drop(draft, stopped("disconnect"))
      for (const { id } of draft.queue) draft.actions.push({ _tag: "RefuseCut", id, reason: "turn" })
      draft.queue = []
      if (activity._tag === "Running") end(draft, activity.turn, stopped("disconnect"))
      return

    case "Admitted":
      return admitted(draft, input)
    case "Delivered":
      return delivered(draft, input)
    case "Withdrawn":
      return withdrawn(draft, input)
    case "CycleStarted":
      draft.started = Math.max(draft.started, input.at)
      if (draft.cycle !== "working") draft.cycle = "empty"
      return haltAgain(draft)
    case "Worked":
      if (draft.cycle === "empty") draft.cycle = "working"
      return
    case "CycleEnded":
      return cycleEnded(draft, input)
    case "Resynced":
      draft.started = Math.max(draft.started, input.started)
      return updateTurn(draft, ({ pending }) => ({ doubt: pending.length > 0 }))
    case "Unavailable":
      drop(draft, failed(input.failure))
      return abandon(draft, failed(input.failure))

    case "Sent":
      updateTurn(draft, () => ({ sending: undefined }))
      return haltAgain(draft)
    case "SendFailed":
      return sendFailed(draft, input)
    case "Swept":
      // A cycle may have got to them first.
      draft.barrier = "none"
      return updateTurn(draft, () => ({ sweep: "done" }))
    case "Returned":
      draft.barrier = "none"
      return updateTurn(draft, () => ({ executing: false, failure: input.failure }))
    case "BarrierReached":
      if (draft.barrier === "asked") draft.barrier = input.mark
      return
    case "BarrierFailed":
      if (draft.barrier !== "asked") return
      draft.barrier = "none"
      // Under a running cycle it is asked for again at that cycle's end.
      if (draft.cycle !== "none") return
      if (activity._tag === "Idle") return drop(draft, failed(input.failure), (waiting) => waiting === draft.queue[0])
      return abandon(draft, failed(turnOf(draft)?.failure ?? input.failure))
    case "Signalled":
      draft.signalling -= 1
      draft.fenced ||= input.fenced
      return
    case "Halted":
      return halted(draft, input)
    case "Expired":
      if (activity._tag === "Stopping") giveUp(draft, activity)
      return
    case "Cleaned":
      draft.gate = { _tag: "Open" }
      forget(draft, ...input.paid.withdraw)
      if (input.paid.clear) draft.debt = { ...draft.debt, clear: false }
      if (input.paid.interrupt && draft.cycle === "abandoned") draft.cycle = "dying"
      return
    case "CleanFailed":
      draft.gate = { _tag: "Open" }
      if (gate._tag === "Cleaning") drop(draft, failed(input.failure), ({ id }) => id === gate.before)
      return
  }
}

export function transition(state: State, input: Input): readonly [State, ReadonlyArray<Action>] {
  const draft: Draft = { ...state, actions: [] }
  apply(draft, input)
  advance(draft)
  const { actions, ...next } = draft
  return [next, actions]
}
