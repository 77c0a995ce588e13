/**
 * Holds the turn machine's state, and feeds it one fact at a time. It also supervises the fibers whose replies are
 * facts: if one dies, the machine still gets a reply, so no defect can leave a session waiting.
 */
import type * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import type * as Fiber from "effect/Fiber"
import type { Failure } from "../../SessionEvent.ts"
import type { Action, Fact } from "../machine/protocol.ts"
import { initial, type State } from "../machine/state.ts"
import { transition } from "../machine/transition.ts"

/** Starts a fiber that ends with the runtime. */
export type Fork = <A, E>(effect: Effect.Effect<A, E>) => Fiber.Fiber<A, E>

/**
 * The machine awaits at most one reply of each of these kinds. Starting another task in a slot, or cancelling the slot,
 * discards the earlier task's reply.
 */
export type Slot = "send" | "barrier" | "deadline" | "cleanup retry" | "pause"

/** Work whose result is a fact. */
export interface Task {
  readonly run: Effect.Effect<Fact>
  /** The reply to give if `run` dies. */
  readonly ifItDies: (failure: Failure) => Fact
}

/** Logs a defect, and gives the failure that users see in its place. */
export const reportDefect = (cause: Cause.Cause<unknown>): Effect.Effect<Failure> =>
  Effect.as(Effect.logError("A session's runtime met a defect", cause), {
    code: "failed",
    message: "The turn failed unexpectedly. The log has the details.",
  })

/** What the driver calls after a transition. */
export interface Hooks {
  readonly perform: (action: Action) => void
  /** Runs once no fact is waiting, so that it sees no state halfway through a chain of transitions. */
  readonly afterTransitions: () => void
}

/** The driver is called for each event that concerns the machine, so its methods are synchronous. */
export class MachineDriver {
  readonly #fork: Fork
  readonly #hooks: Hooks
  /**
   * The queue of facts. Each function is called when it reaches the front, and returns `undefined` if its fact is no
   * longer wanted.
   */
  readonly #facts: Array<() => Fact | undefined> = []
  readonly #slots = new Map<Slot, { fiber?: Fiber.Fiber<unknown> }>()
  readonly #watchers = new Set<() => void>()
  #heldReplies: Array<() => void> | undefined
  #state: State = initial

  constructor(fork: Fork, hooks: Hooks) {
    this.#fork = fork
    this.#hooks = hooks
  }

  get state(): State {
    return this.#state
  }

  /**
   * Applies a fact and performs its actions. An action may resume a fiber that dispatches another fact, which is then
   * queued. A queued fact is dropped if its `isWanted` returns false when the fact reaches the front.
   */
  dispatch(fact: Fact, isWanted: () => boolean = () => true): void {
    if (this.#facts.push(() => (isWanted() ? fact : undefined)) > 1) return
    try {
      for (const next of this.#facts) {
        const current = next()
        if (!current) continue
        const [state, actions] = transition(this.#state, current)
        this.#state = state
        for (const action of actions) this.#hooks.perform(action)
      }
    } finally {
      this.#facts.length = 0
    }
    if (this.#state.activity._tag !== "Stopping") this.cancel("deadline")
    this.#hooks.afterTransitions()
    this.checkWaiters()
  }

  /**
   * Tests the conditions of `until` again. Call this when something that a condition reads has changed outside the
   * machine's state.
   */
  checkWaiters(): void {
    for (const check of this.#watchers) check()
  }

  /**
   * Holds the replies of tasks back while a batch of events is read. A snapshot lists the intake after the end of the
   * cycle, so a reply between the two could end a turn whose input is still in the intake.
   */
  withRepliesHeld(read: () => void): void {
    const held: Array<() => void> = (this.#heldReplies = [])
    try {
      read()
    } finally {
      this.#heldReplies = undefined
      for (const reply of held) reply()
    }
    this.checkWaiters()
  }

  /** Waits until no fact is queued and the state meets the condition. */
  until(condition: (state: State) => boolean): Effect.Effect<void> {
    return Effect.callback((resume) => {
      const check = (): void => {
        if (this.#facts.length > 0 || !condition(this.#state)) return
        this.#watchers.delete(check)
        resume(Effect.void)
      }
      this.#watchers.add(check)
      check()
      return Effect.sync(() => this.#watchers.delete(check))
    })
  }

  /** Runs a task, and dispatches its reply. */
  start(task: Task, slot?: Slot): void {
    if (slot === undefined) return void this.#supervise(task, () => true)
    this.cancel(slot)
    const occupant: { fiber?: Fiber.Fiber<unknown> } = {}
    this.#slots.set(slot, occupant)
    occupant.fiber = this.#supervise(task, () => this.#slots.get(slot) === occupant && this.#slots.delete(slot))
  }

  /** Interrupts the task in a slot, and drops its reply. */
  cancel(slot: Slot): void {
    const fiber = this.#slots.get(slot)?.fiber
    this.#slots.delete(slot)
    fiber?.interruptUnsafe()
  }

  #supervise({ run, ifItDies }: Task, isWanted: () => boolean): Fiber.Fiber<unknown> {
    const reply = (fact: Fact): void => {
      if (this.#heldReplies) this.#heldReplies.push(() => reply(fact))
      else this.dispatch(fact, isWanted)
    }
    return this.#fork(
      run.pipe(
        Effect.catchCause((cause) => Effect.map(reportDefect(cause), ifItDies)),
        Effect.map(reply),
      ),
    )
  }
}
