/** What each session of a tree is doing, in the terms of v2's `state_update`. It sends nothing. */
import type { Backend } from "@acp-lifetime/core"
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import { sessionIdOf, type SessionState, type Status } from "../translation/state.ts"
import type { Tree } from "../translation/tree.ts"
import { viewOf } from "../translation/views.ts"
import { idleAfter } from "./frames.ts"

/** A subagent whose state is reported. */
export interface Member {
  readonly id: string
  readonly parentId: string
  /** It is absent for a subagent that is known only as the owner of a shell, and so runs no cycle. */
  readonly status?: Status | undefined
  readonly state?: SessionState | undefined
  readonly awaitedBy?: string | undefined
  /**
   * A backend may report a subagent before it names the call that waits for that subagent. The subagent is `unclaimed`
   * until a call claims it, or until its parent has no open call left.
   */
  readonly place: "awaited" | "unclaimed" | "background"
}

/** The subagents, each after its parent. */
export type Members = ReadonlyMap<string, Member>

/** The facts about a session that the translation's tree does not hold. */
export interface Facts {
  readonly hasTurn: boolean
  /** How many commands that are no turn are running. */
  readonly localCommands: number
  readonly members: Members
  readonly shells: ReadonlyMap<string, Backend.BackgroundShell>
  /** The requests that the user has been asked, each with the id of the call that asks if the request names one. */
  readonly askingCalls: ReadonlyMap<string, string | undefined>
  /** Whether the client has been told of a subagent. */
  readonly isIntroduced: (sessionId: string) => boolean
}

/** A state with its background work. */
export type Activity = V2.StateUpdate & { readonly background: Array<V2.BackgroundWork> }

const isAtWork = ({ status }: Member): boolean => status?._tag === "Created" || status?._tag === "Running"

const stateOf = (tree: Tree, sessionId: string): SessionState | undefined =>
  sessionId === sessionIdOf(tree.root) ? tree.root : tree.subagents.get(sessionId)?.state

/**
 * Collects the tree's subagents, the members of `before` that have since left the tree, and the owners of shells. If
 * `before` is absent, the tree comes from a replay, in which every waiting call has already been named.
 */
export const membersOf = (tree: Tree, before: Members | undefined, shells: Facts["shells"]): Members => {
  const owners = new Map([...shells.values()].flatMap(({ subagents = [] }) => subagents.map((each) => [each.id, each])))
  const members = new Map<string, Member>()

  const placeOf = (id: string, parentId: string, awaitedBy: string | undefined): Member["place"] => {
    if (awaitedBy !== undefined) return "awaited"
    const wasUnclaimed = before !== undefined && (before.get(id)?.place ?? "unclaimed") === "unclaimed"
    return wasUnclaimed && stateOf(tree, parentId)?.calls.length ? "unclaimed" : "background"
  }

  const add = (id: string): void => {
    if (members.has(id)) return
    const live = tree.subagents.get(id)
    const finished = tree.finished.get(id)
    const earlier = before?.get(id)
    const parentId = (live?.state.child ?? finished?.child ?? earlier ?? owners.get(id))?.parentId
    if (parentId === undefined) return
    add(parentId)
    const status = (live ?? finished ?? earlier)?.status
    members.set(id, { ...live, id, parentId, status, place: placeOf(id, parentId, live?.awaitedBy) })
  }

  for (const id of [...(before?.keys() ?? []), ...tree.subagents.keys()]) add(id)
  for (const { sessionId } of shells.values()) add(sessionId)
  return members
}

/**
 * Leaves out the shells that an open call is waiting for. The backend's list does not link shells to calls, so they are
 * matched by their commands.
 */
export const withoutAwaited = (
  tree: Tree,
  shells: ReadonlyArray<Backend.BackgroundShell>,
): ReadonlyArray<Backend.BackgroundShell> => {
  const left = [...shells]
  for (const state of [tree.root, ...Array.from(tree.subagents.values(), (subagent) => subagent.state)]) {
    for (const call of state.calls) {
      const { title } = viewOf(state, call)
      const index = left.findLastIndex(
        ({ sessionId, command }) => sessionId === sessionIdOf(state) && command === title,
      )
      if (call.terminal && index >= 0) left.splice(index, 1)
    }
  }
  return left
}

/** Each session's activity, with every subagent before its parent and the root last. */
export const activitiesOf = (tree: Tree, facts: Facts): ReadonlyMap<string, Activity> => {
  const activities = new Map<string, Activity>()
  const childrenOf = new Map<string, Array<Member>>()
  for (const member of facts.members.values()) {
    const siblings = childrenOf.get(member.parentId) ?? []
    childrenOf.set(member.parentId, siblings)
    siblings.push(member)
  }

  const backgroundOf = (sessionId: string): Array<V2.BackgroundWork> => {
    const shells = [...facts.shells.values()].filter((shell) => shell.sessionId === sessionId)
    const children = (childrenOf.get(sessionId) ?? []).filter((member) =>
      isAtWork(member) ? member.place === "background" : activities.get(member.id)?.background.length,
    )
    return [
      ...shells.map(({ id }) => ({ type: "terminal" as const, terminalId: id })),
      ...children
        .filter(({ id }) => facts.isIntroduced(id))
        .map(({ id }) => ({ type: "subagent" as const, sessionId: id })),
    ]
  }

  /** Work is blocked if something waits for the user, and no other call is running. */
  const isBlocked = (state: SessionState): boolean => {
    const blockedChildren = (childrenOf.get(sessionIdOf(state)) ?? []).filter(
      ({ id, place }) => place !== "background" && activities.get(id)?.state === "requires_action",
    )
    const waiting = [
      ...state.openRequests.filter((id) => facts.askingCalls.has(id)).map((id) => facts.askingCalls.get(id)),
      ...blockedChildren.map(({ awaitedBy }) => awaitedBy),
    ]
    // A request that names no call may be holding up any of them.
    if (waiting.includes(undefined)) return true
    return (
      waiting.length > 0 &&
      state.calls.every(({ shown, callId }) => shown !== "in_progress" || waiting.includes(callId))
    )
  }

  const add = (sessionId: string, working: SessionState | undefined, idle: V2.IdleStateUpdate): void => {
    const background = backgroundOf(sessionId)
    if (!working) activities.set(sessionId, { state: "idle", ...idle, background })
    else
      activities.set(
        sessionId,
        isBlocked(working) ? { state: "requires_action", background } : { state: "running", background },
      )
  }

  for (const member of [...facts.members.values()].toReversed()) {
    const { id, status, state } = member
    const hasEnded = status?._tag === "Completed" || status?._tag === "Interrupted" || status?._tag === "Failed"
    add(id, isAtWork(member) ? state : undefined, hasEnded ? idleAfter(status) : {})
  }
  const rootId = sessionIdOf(tree.root)
  if (facts.localCommands > 0) activities.set(rootId, { state: "running", background: backgroundOf(rootId) })
  else add(rootId, facts.hasTurn ? tree.root : undefined, {})
  return activities
}
