/** Stands in for `internal/runtime/actions/perform.ts`: an action becomes a call under way, and is checked first. */
import type { Action, Fact } from "../../src/internal/machine/protocol.ts"
import { owesStop } from "../../src/internal/machine/state.ts"
import { transition } from "../../src/internal/machine/transition.ts"
import * as check from "./invariants.ts"
import { type Asked, type Call, type CleanStep, disown, type World } from "./world.ts"

export function call(world: World, next: Call): void {
  // In a fixed order, so that two worlds with the same calls are one state.
  world.calls = [...world.calls, next].sort((a, b) => (nameOf(a) < nameOf(b) ? -1 : 1))
}

export const nameOf = (it: Call): string => (it._tag === "Reply" ? it.input._tag : it._tag)

export function update(world: World, matches: (asked: Asked) => boolean, change: Partial<Asked>): void {
  world.asked = world.asked.map((asked) => (matches(asked) ? { ...asked, ...change } : asked))
}

export function ask(world: World, id: string, kind: Asked["kind"]): void {
  world.asked = [...world.asked, { id, kind, open: false, stop: undefined, latest: undefined, read: false }]
}

export function answer(world: World, id: string): void {
  world.asked = world.asked.filter((asked) => asked.id !== id)
}

export function unconfirm(world: World, id: string): void {
  if (!world.unconfirmed.includes(id)) world.unconfirmed = [...world.unconfirmed, id]
}

function vacate(world: World, slot: "send" | "barrier"): void {
  const { calls } = world
  const tags = slot === "send" ? ["Send", "Sweep"] : ["Barrier"]
  world.calls = calls.filter((it) => (it._tag === "Reply" ? it.slot !== slot : !tags.includes(it._tag)))
  for (const it of calls) if (it._tag === "Send" && slot === "send") call(world, { ...it, _tag: "Abandoned" })
}

function start(world: World, { id, kind }: Action & { _tag: "Start" }, cause: Fact): void {
  if (kind === "wake") {
    ask(world, id, kind)
    update(world, (asked) => asked.id === id, {
      foreign: cause._tag === "Delivered" && cause.sender === "another host",
    })
  } else {
    world.stopped = []
    world.foreignTurn = false
    // Nothing tells a prompt that is sent again whether the backend is about to resume the cycle that first read it.
    if (!world.cutOff.includes(id)) world.unconfirmed = world.unconfirmed.filter((other) => other !== id)
  }
  const { cutShort, read } = check.find(world, id) ?? {}
  if (kind === "prompt" && !(cutShort && read)) world.unsent = [`${id}.text`]
  if (kind === "command") {
    world.executor = { turnId: id, deaf: check.find(world, id)?.kind === "deaf", alive: true, awaited: true }
  }
  update(world, (asked) => asked.id === id, { open: true })
}

function end(world: World, id: string, cause: Fact): void {
  const { executor } = world
  if (check.forces(cause)) {
    unconfirm(world, id)
    const isOutage = cause._tag === "Unavailable" || cause._tag === "BarrierFailed"
    if (isOutage && world.cycle?.owners.includes(id)) world.lost = [...world.lost, id]
    // Only a stop takes an executor's messages with it, and only those that the stream has shown.
    const stopped = check.find(world, id)?.stop
    const unseen = world.stream.flatMap(({ input }) => (input._tag === "Admitted" ? [input.inputId] : []))
    disown(world, (message) => message.owner === id && (!stopped || unseen.includes(message.id)))
    // Only a fence tells an executor's message that is shown this late from a user's message in another client.
    if (unseen.length > 0 && check.find(world, id)?.kind === "command") {
      world.stopped = world.stopped.filter((other) => other !== id)
    }
  }
  answer(world, id)
  if (executor?.turnId === id) {
    world.executor = executor.deaf && executor.alive ? { ...executor, awaited: false } : undefined
  }
  world.unsent = []
  world.calls = world.calls.filter(({ _tag }) => _tag !== "Finalizers")
  vacate(world, "send")
  vacate(world, "barrier")
}

function perform(world: World, action: Action, cause: Fact): void {
  switch (action._tag) {
    case "Start":
      return start(world, action, cause)
    case "End":
      return end(world, action.id, cause)
    case "Drop":
    case "RefuseCut":
      return answer(world, action.id)
    case "Send":
    case "Release": {
      world.unsent = world.unsent.filter((id) => id !== action.inputId)
      if (action._tag === "Release") return
      const turnId = check.openTurn(world)?.id
      if (action.inputId.startsWith("continue")) update(world, ({ id }) => id === turnId, { cutShort: undefined })
      vacate(world, "send")
      return call(world, {
        _tag: "Send",
        message: { id: action.inputId, origin: "user", owner: turnId, turnId, due: true },
      })
    }
    case "WithdrawStranded":
      vacate(world, "send")
      return call(world, { _tag: "Sweep", inputIds: action.inputIds })
    case "Barrier":
      vacate(world, "barrier")
      return call(world, { _tag: "Barrier" })
    case "Announce":
      return call(world, { _tag: "Announce", interrupt: action.interrupt })
    case "Halt": {
      const { withdraw: inputIds } = action
      return call(world, inputIds.length > 0 ? { _tag: "Withdraw", inputIds } : { _tag: "Interrupt", withdrawn: [] })
    }
    case "StartDeadline":
      world.deadline = true
      return
    case "CleanUp": {
      const { cleanup } = action
      const steps: Array<CleanStep> = cleanup.withdraw.length > 0 ? ["withdraw"] : []
      if (cleanup.interrupt !== "nothing") steps.push("interrupt", "wait")
      if (cleanup.clearStage) steps.push("clear", "wait")
      return call(world, { _tag: "Clean", steps, cleanup })
    }
    case "RetryCleanupLater":
      world.calls = world.calls.filter(({ _tag }) => _tag !== "CleanupTimer")
      return call(world, { _tag: "CleanupTimer" })
    case "Drained":
      return call(world, { _tag: "Finalizers" })
    case "GrantCut":
      update(world, ({ id }) => id === action.id, { open: true })
      return call(world, { _tag: "Cut", id: action.id })
    case "Pause":
    case "EndPause": {
      world.paused = action._tag === "Pause"
      const hasQueue = world.asked.some(({ open, kind }) => !open && kind !== "cut")
      const waits = (it: Asked): boolean => it.open && it.kind === "prompt" && (it.unattended === true || hasQueue)
      return world.paused ? update(world, waits, { cutShort: true, unattended: true }) : undefined
    }
    case "Continue":
    case "EnteredHistory":
      return
    default:
      return action satisfies never
  }
}

/** For a delivery, `sentBy` is the turn that sent the message. */
export function dispatch(world: World, input: Fact, sentBy?: string): void {
  const joinsOwnTurn = (check.openTurn(world)?.kind ?? "wake") !== "wake"
  if (input._tag === "Delivered" && input.sender === "another host" && !joinsOwnTurn) world.foreignTurn = true
  const [machine, actions] = transition(world.machine, input)
  world.machine = machine
  for (const action of actions) {
    check.performing(world, action, input)
    perform(world, action, input)
  }
  // A wake goes with a stop that has yet to reach the backend, or whose turn sent a message that the wake's cycle has read.
  const goesWithStop = owesStop(machine) || (sentBy !== undefined && world.unconfirmed.includes(sentBy))
  if (goesWithStop && machine.activity._tag === "Stopping") {
    update(world, ({ kind, stop }) => kind === "wake" && !stop, { stop: "cancel" })
  }
  if (machine.activity._tag !== "Stopping") world.deadline = false
  check.settled(world, input)
  if (!actions.some(({ _tag }) => _tag === "Continue")) return
  const inputId = `continue${++world.ids}`
  world.unsent = [inputId, ...world.unsent]
  dispatch(world, { _tag: "Continued", inputId })
}
