/**
 * All that can happen next. An act is somebody's choice, and a fault is something going wrong: the bound counts both.
 * A step is what happens in time anyway, and steps come in every order, so any reply or event can be late.
 */
import type { Fact } from "../../src/internal/machine/protocol.ts"
import type { Intent } from "../../src/InterruptionIntent.ts"
import { answer, ask, call, dispatch, nameOf, unconfirm, update } from "./interpreter.ts"
import * as check from "./invariants.ts"
import { queueEntryOf, runtimeHasEnded, startRuntime } from "./runtimes.ts"
import type { Move } from "./walk.ts"
import * as backend from "./world.ts"
import { type Asked, type Call, failure, type World } from "./world.ts"

export const allActs = [
  "prompt",
  "command",
  "deaf command",
  "executor's message",
  "parked message",
  "steer",
  "cancel",
  "request-cancel",
  "close",
  "delete",
  "disconnect",
  "cut",
  "wake",
  "another client's interrupt",
  "another host's prompt",
  "move",
  "edit",
  "disconnect that continues",
  "attach",
  "outage",
  "host restart",
  "resuming restart",
  "unattended prompt",
  "usage limit",
] as const

export type Act = (typeof allActs)[number]

export interface Bound {
  /** The choices for the first act, the second, and so on. A run may stop short of the last. */
  readonly acts: ReadonlyArray<ReadonlyArray<Act>>
  readonly faults: number
}

type Apply = (world: World) => void
type Add = (label: string, apply: Apply) => void

interface Offer {
  readonly step: Add
  readonly fault: Add
  readonly act: (act: Act, apply: Apply, label?: string) => void
}

function enqueue(world: World, kind: Exclude<Asked["kind"], "wake">, unattended?: true): void {
  const id = `${kind}${++world.ids}`
  ask(world, id, kind)
  if (unattended) update(world, (it) => it.id === id, { unattended })
  dispatch(world, { _tag: "Enqueue", queued: queueEntryOf({ id, kind, unattended }) })
}

/** Notes that the backend's work for the running turn must end, or else the work that it is about to resume. */
function condemn(world: World): void {
  const { cycle, resumable = [] } = world
  const turn = check.openTurn(world)
  const isUnseen = world.stream.some(({ input }) => input._tag === "CycleStarted" && input.at === world.mark)
  const isForeign = cycle?.foreign || world.intake.some(({ foreign }) => foreign)
  // A wake has no message of its own, so its work is whatever the backend is doing. The exception is a cycle that another
  // host has begun and whose start is still unseen, since that cannot be told from one begun after the stop.
  if (cycle && turn?.kind === "wake" && !(isForeign && isUnseen))
    world.cycle = { ...cycle, owners: [...new Set([...cycle.owners, turn.id])] }
  // An outage may have answered a turn whose cycle the stream has yet to show.
  const hidden = isUnseen ? (cycle?.owners.filter((id) => world.lost.includes(id)) ?? []) : []
  world.stopped = [...new Set([...world.stopped, ...(turn ? [turn.id] : [...resumable, ...hidden])])]
}

function stop(world: World, intent: Intent, input: Fact, covers: (asked: Asked) => boolean = () => true): void {
  const sparesTurn = check.leavesAlone(world, input)
  const turn = check.openTurn(world)
  if (intent !== "disconnect" && !sparesTurn) {
    world.userStopped = true
    if (turn ? covers(turn) : intent !== "request-cancel") condemn(world)
  }
  update(world, (it) => it.kind !== "cut" && !it.stop && !(it.open && sparesTurn) && covers(it), { stop: intent })
  dispatch(world, input)
}

function queueMoves({ asked }: World, { act }: Offer): void {
  const queued = asked.filter(({ open, kind }) => !open && kind !== "cut")
  for (const entry of queued) {
    const { id } = entry
    const edited: Asked = { ...entry, kind: entry.kind === "prompt" ? "command" : "prompt" }
    const edit: Apply = (world) => {
      update(world, (it) => it.id === id, edited)
      dispatch(world, { _tag: "Replace", queued: queueEntryOf(edited) })
    }
    act("edit", edit, `edit of ${id} into a ${edited.kind}`)
    for (const [index, other] of queued.entries()) {
      const move: Apply = (world) => {
        const others = queued.filter((it) => it !== entry)
        world.asked = [...asked.filter((it) => !queued.includes(it)), ...others.toSpliced(index, 0, entry)]
        dispatch(world, { _tag: "Move", id, index })
      }
      if (other !== entry) act("move", move, `move of ${id} to place ${index}`)
    }
  }
}

function userMoves(now: World, offer: Offer): void {
  const { act } = offer
  if (now.machine.disconnected) return act("attach", (world) => dispatch(world, { _tag: "Attached" }))
  queueMoves(now, offer)
  act("prompt", (world) => enqueue(world, "prompt"))
  act("unattended prompt", (world) => enqueue(world, "prompt", true))
  act("command", (world) => enqueue(world, "command"))
  act("deaf command", (world) => enqueue(world, "deaf"))
  act("cut", (world) => enqueue(world, "cut"))
  if (check.openTurn(now)) {
    act("steer", (world) => {
      const inputId = `steer${++world.ids}`
      world.unsent = [...world.unsent, inputId]
      dispatch(world, { _tag: "AddInput", inputId })
    })
  }
  for (const intent of ["cancel", "close", "delete"] as const) {
    act(intent, (world) => stop(world, intent, { _tag: "Stop", intent }))
  }
  for (const { id, kind } of now.asked) {
    if (kind === "cut" || kind === "wake") continue
    const cancel: Apply = (world) => stop(world, "request-cancel", { _tag: "CancelRequest", id }, (it) => it.id === id)
    act("request-cancel", cancel, `request-cancel of ${id}`)
  }
  act("disconnect", (world) => stop(world, "disconnect", { _tag: "Disconnected", turnContinues: false }))
  if (check.openTurn(now)?.kind === "command") {
    act("disconnect that continues", (world) =>
      stop(world, "disconnect", { _tag: "Disconnected", turnContinues: true }, ({ open }) => !open),
    )
  }
}

function executorMoves({ executor }: World, { step, fault, act }: Offer): void {
  if (!executor) return
  const post = (due: boolean) => (world: World) => {
    const turn = check.find(world, executor.turnId)
    const covered = due && turn !== undefined && !(executor.deaf && turn.stop)
    backend.admit(world, { id: `message${++world.ids}`, origin: "user", owner: covered ? turn.id : undefined, due })
  }
  if (executor.alive) {
    act("executor's message", post(true))
    act("parked message", post(false))
  }
  if (!executor.awaited) return
  const finish = (failed: boolean) => (world: World) => {
    const outlives = executor.deaf && executor.alive && check.find(world, executor.turnId)?.stop
    world.executor = outlives ? { ...executor, awaited: false } : undefined
    dispatch(world, { _tag: "ExecutorReturned", verdict: failed ? { _tag: "Failed", failure } : undefined })
  }
  step("the executor returns", finish(false))
  fault("the executor fails", finish(true))
}

function backendMoves({ cycle, intake, staged, resumable }: World, { step, fault, act }: Offer): void {
  act("wake", (world) => backend.admit(world, { id: `report${++world.ids}`, origin: "background", due: !staged }))
  act("another host's prompt", (world) => {
    world.stopped = []
    backend.admit(world, { id: `theirs${++world.ids}`, origin: "user", turnId: "theirs", foreign: true, due: true })
  })
  if (resumable) step("the backend resumes its cycle", (world) => backend.resume(world, resumable))
  if (!cycle) return
  fault("the server restarts", backend.restart)
  if (cycle.worked) {
    act("resuming restart", (world) => {
      world.troubled = true
      backend.restart(world)
      world.resumable = world.cutOff = cycle.owners
      // Its turn ends with the cycle that was cut off, and the resumed work is a wake.
      for (const id of cycle.owners) unconfirm(world, id)
    })
  }
  if (cycle.interrupted) {
    const outcome = { _tag: "Interrupted", reason: "user" } as const
    return step("the cycle ends as interrupted", (world) => backend.endCycle(world, cycle, outcome))
  }
  act("another client's interrupt", (world) => {
    world.otherStopped = true
    backend.interruptFromOutside(world)
  })
  // A cycle that has read nothing meets the limit in a compaction, and leaves its messages stranded.
  act("usage limit", (world) => {
    if (!cycle.worked) backend.interruptFromOutside(world)
    backend.endCycle(world, cycle, backend.usageLimit)
  })
  if (intake.length > 0) {
    step("the cycle reads the intake", (world) => {
      check.delivering(world)
      update(world, ({ id }) => intake.some(({ owner }) => owner === id), { read: true })
      backend.deliver(world, cycle)
    })
  }
  // A message that comes as the cycle ends is left for the next one.
  if (intake.length > 0 && !cycle.worked) return
  step("the cycle completes", (world) => backend.endCycle(world, cycle, { _tag: "Completed" }))
  if (cycle.worked) fault("the cycle fails", (world) => backend.endCycle(world, cycle, { _tag: "Failed", failure }))
}

function streamMoves(now: World, { step, fault }: Offer): void {
  fault("the stream is cut, and catches up", backend.resync)
  fault("the stream is down past its deadline", (world) => {
    backend.resync(world)
    dispatch(world, { _tag: "Unavailable", failure })
  })
  const batch = now.stream.slice(0, now.stream.findIndex(({ more }) => !more) + 1)
  if (batch.length === 0) return
  const names = batch.map(({ input }) => ("inputId" in input ? `${input._tag} ${input.inputId}` : input._tag))
  step(`event: ${names.join(", ")}`, (world) => {
    for (const { input, worked, sentBy } of batch) {
      world.stream = world.stream.slice(1)
      if (worked && world.machine.cycle === "empty") dispatch(world, { _tag: "Worked" })
      if (worked && input._tag === "CycleEnded") update(world, ({ open }) => open, { latest: input.outcome._tag })
      dispatch(world, input, sentBy)
    }
  })
}

function cleanMoves(now: World, it: Call & { _tag: "Clean" }, step: Add, fault: Add): void {
  const [next, ...steps] = it.steps
  fault("the cleaning fails", (world) => dispatch(world, { _tag: "CleanupFailed", failure }))
  if (now.cycle && (next === "wait" || next === "clear")) return
  step(`cleaning: ${next}`, (world) => {
    if (next === "withdraw") {
      check.withdrawing(world, it.cleanup.withdraw)
      backend.withdraw(world, it.cleanup.withdraw)
    } else if (next === "interrupt") {
      check.interrupting(world)
      backend.interrupt(world)
    } else if (next === "clear") {
      world.staged = false
      backend.startCycle(world)
    }
    call(world, steps.length > 0 ? { ...it, steps } : { _tag: "Reply", input: { _tag: "CleanedUp", done: it.cleanup } })
  })
}

function stranded(world: World): void {
  for (const { owner } of world.intake) if (owner !== undefined) unconfirm(world, owner)
}

function passDeadline(world: World): void {
  world.deadline = false
  dispatch(world, { _tag: "DeadlinePassed" })
}

/** Whether the host has read every event, and waits for nothing but the end of a cycle. */
const hostIsWaiting = ({ stream, calls, deadline }: World): boolean =>
  stream.length === 0 &&
  !deadline &&
  calls.every((it) => it._tag === "Barrier" || (it._tag === "Clean" && it.steps[0] === "wait"))

function callMoves(now: World, it: Call, offer: Offer): void {
  const taking =
    (add: Add): Add =>
    (label, apply) =>
      add(label, (world) => {
        world.calls = world.calls.filter((other) => other !== it)
        apply(world)
      })
  const [step, fault] = [taking(offer.step), taking(offer.fault)]
  switch (it._tag) {
    case "Reply":
      return step(`reply: ${nameOf(it)}`, (world) => dispatch(world, it.input))
    case "Send": {
      const { message } = it
      const lands = (input: Fact) => (world: World) => {
        backend.admit(world, message)
        call(world, { _tag: "Reply", input, slot: "send" })
      }
      const failed = (uncertain: boolean): Fact => ({ _tag: "SendFailed", failure, uncertain })
      step(`${message.id} is admitted`, lands({ _tag: "Sent" }))
      fault(`${message.id} is admitted, and the reply is lost`, lands(failed(true)))
      fault(`${message.id} is refused`, (world) => dispatch(world, failed(false)))
      return fault(`sending ${message.id} times out`, (world) => {
        call(world, { _tag: "Abandoned", message })
        dispatch(world, failed(true))
      })
    }
    case "Abandoned":
      step(`${it.message.id} never arrives`, () => {})
      return step(`${it.message.id} arrives late`, (world) => {
        const { owner } = it.message
        backend.admit(world, { ...it.message, owner: undefined })
        update(world, ({ id }) => id === owner, { read: true })
      })
    case "Barrier":
      fault("the barrier fails", (world) => dispatch(world, { _tag: "BarrierFailed", failure }))
      if (now.cycle) return
      return step("the barrier finds the backend idle", (world) =>
        call(world, { _tag: "Reply", input: { _tag: "BarrierReached", mark: world.mark }, slot: "barrier" }),
      )
    case "Announce":
      if (it.interrupt) {
        const announce = (interrupted: boolean) => (world: World) => {
          check.signalling(world)
          check.interrupting(world)
          backend.interrupt(world)
          call(world, {
            _tag: "Reply",
            input: { _tag: "Announced", fenceCommand: false, undelivered: undefined, interrupted },
          })
        }
        step("the intent reaches the hooks, and the backend interrupts", announce(true))
        fault("the backend interrupts with the intent, and the reply is lost", announce(false))
      }
      return step("the intent reaches executors and hooks", (world) => {
        const { executor } = world
        check.signalling(world)
        if (executor && !executor.deaf) world.executor = { ...executor, alive: false }
        dispatch(world, { _tag: "Announced", fenceCommand: executor?.deaf ?? false, undelivered: undefined })
      })
    case "Sweep": {
      const input: Fact = { _tag: "StrandedWithdrawn", earlierOutcome: undefined }
      step("the turn withdraws its unread messages", (world) => {
        check.sweeping(world, it.inputIds)
        backend.withdraw(world, it.inputIds)
        call(world, { _tag: "Reply", input, slot: "send" })
      })
      return fault("the turn cannot withdraw its unread messages", (world) => {
        stranded(world)
        dispatch(world, input)
      })
    }
    case "Withdraw":
      step("the stop withdraws its messages", (world) => {
        check.withdrawing(world, it.inputIds)
        backend.withdraw(world, it.inputIds)
        call(world, { _tag: "Interrupt", withdrawn: it.inputIds })
      })
      return fault("the stop cannot withdraw its messages", (world) => {
        stranded(world)
        call(world, { _tag: "Interrupt", withdrawn: [] })
      })
    case "Interrupt": {
      const input: Fact = { _tag: "Halted", withdrawn: it.withdrawn }
      step("the stop interrupts the backend", (world) => {
        check.interrupting(world)
        backend.interrupt(world)
        call(world, { _tag: "Reply", input })
      })
      const failure: Fact = { ...input, interruptFailed: true }
      fault("the interrupt fails", (world) => dispatch(world, failure))
      if (!now.deadline) return
      return taking((label, apply) => offer.act("outage", apply, label))("outage past the stop's deadline", (world) => {
        world.troubled = true
        dispatch(world, failure)
        if (world.deadline) passDeadline(world)
      })
    }
    case "Finalizers":
      return step("the executor's scope closes", (world) =>
        dispatch(world, { _tag: "ExecutorFinished", verdict: undefined }),
      )
    case "CleanupTimer":
      return step("it is time to repeat the cleanup", (world) => dispatch(world, { _tag: "CleanupIsDue" }))
    case "Clean":
      return cleanMoves(now, it, step, fault)
    case "Cut": {
      const over = (staged: boolean) => (world: World) => {
        world.staged ||= staged
        answer(world, it.id)
        dispatch(world, { _tag: "CutOver", id: it.id, staged })
      }
      if (!now.cycle) fault(`${it.id} is left staged`, over(true))
      return step(`${it.id} is over`, over(false))
    }
  }
}

export const movesWithin =
  (bound: Bound) =>
  (now: World): ReadonlyArray<Move<World>> => {
    const hasRuntime = !runtimeHasEnded(now)
    if (!hasRuntime && !bound.acts.slice(now.acts).some((acts) => acts.includes("attach"))) return []
    const steps: Array<Move<World>> = []
    const others: Array<Move<World>> = []
    const counted = (counter: "acts" | "faults", label: string, apply: Apply): void => {
      others.push([
        label,
        (world) => {
          world[counter]++
          world.troubled ||= counter === "faults"
          apply(world)
        },
      ])
    }
    const offer: Offer = {
      step: (label, apply) => void steps.push([label, apply]),
      fault: (label, apply) => {
        if (now.faults < bound.faults) counted("faults", `FAULT ${label}`, apply)
      },
      act: (act, apply, label = act) => {
        if (bound.acts[now.acts]?.includes(act)) counted("acts", `ACT ${label}`, apply)
      },
    }
    if (!hasRuntime) {
      backendMoves(now, offer)
      offer.act("attach", startRuntime)
      return [...steps, ...others]
    }
    if (now.paused) offer.step("the pause ends", (world) => dispatch(world, { _tag: "Resume" }))
    if (!now.machine.disconnected) offer.act("host restart", startRuntime)
    for (const movesOf of [userMoves, executorMoves, backendMoves, streamMoves]) movesOf(now, offer)
    for (const it of now.calls) callMoves(now, it, offer)

    const stuck = steps.length === 0
    if (stuck) check.quiet(now)
    if (now.cycle?.worked && !now.cycle.interrupted && hostIsWaiting(now)) check.waitingForCycle(now, now.cycle)
    if (now.deadline) (stuck ? offer.step : offer.fault)("the stop's deadline passes", passDeadline)
    return [...steps, ...others]
  }
