/**
 * Tracks what sessions have spent, from the event stream, so that the server need not be read after each step. OpenCode
 * counts a subagent's spending only in the subagent's session, so a total is a sum over a tree of sessions.
 */
import type { SessionEvent } from "@acp-lifetime/core"
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"

/** What one session has spent in its whole life. Neither figure ever goes down. */
export interface Spent {
  readonly cost: number
  readonly usage: SessionEvent.Usage | undefined
}

/** Adds up the costs, and the tokens of each kind. */
export const sum = (all: ReadonlyArray<Spent>): Spent => {
  const tokens = (kind: keyof SessionEvent.Usage): number =>
    all.reduce((total, { usage }) => total + (usage?.[kind] ?? 0), 0)
  return {
    cost: all.reduce((total, { cost }) => total + cost, 0),
    usage: {
      input: tokens("input"),
      output: tokens("output"),
      reasoning: tokens("reasoning"),
      cacheRead: tokens("cacheRead"),
      cacheWrite: tokens("cacheWrite"),
    },
  }
}

/** What is known of one session's spending, and which subagents add to it. */
export interface Account {
  /** Unset until the stream reports it, and from the end of a step of unknown cost until the stream reports it again. */
  spent?: Spent | undefined
  readonly children: Set<string>
  /** False while `children` may lack a subagent that was started before the stream connected. */
  hasAllChildren: boolean
}

const capacity = 2048

/** The accounts of the sessions that the stream has reported on since it connected. */
export class Spending {
  readonly #accounts = new BoundedMap<string, Account>(capacity)

  /** A session has an account only if the stream is connected and has reported on that session. */
  find(sessionId: string): Account | undefined {
    return this.#accounts.get(sessionId)
  }

  open(sessionId: string): Account {
    const account = this.#accounts.get(sessionId) ?? { children: new Set(), hasAllChildren: false }
    this.#accounts.set(sessionId, account)
    return account
  }

  created(sessionId: string, parentId: string | undefined): void {
    this.open(sessionId).hasAllChildren = true
    if (parentId !== undefined) this.open(parentId).children.add(sessionId)
  }

  changed(sessionId: string, spent: Spent): void {
    this.open(sessionId).spent = spent
  }

  /**
   * Adds a step's share to the session's total. OpenCode reports the new total only a few milliseconds later, which is
   * too late for a reader that acts on the step's end. Without `step`, the total is unknown until that report.
   */
  stepEnded(sessionId: string, step: Spent | undefined): void {
    const account = this.open(sessionId)
    account.spent = account.spent && step && sum([account.spent, step])
  }

  forget(sessionId: string): void {
    this.#accounts.delete(sessionId)
  }

  clear(): void {
    this.#accounts.clear()
  }
}
