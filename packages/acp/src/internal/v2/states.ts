/** Keeps what v2's `state_update` reports of a session and its subagents, and sends each state when it has changed. */
import type { Backend, Turn } from "@acp-lifetime/core"
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import { sessionIdOf } from "../translation/state.ts"
import type { Tree } from "../translation/tree.ts"
import type { Input } from "../translation/types.ts"
import { activitiesOf, type Activity, type Facts, type Members, membersOf } from "./activity.ts"
import { frame, type FrameV2, idleAfter } from "./frames.ts"

/** The states of one fold. A subagent that the translation has not introduced is left out of all of them. */
export class States {
  readonly #canStopSubagents: boolean
  /** The title of each subagent that the translation has introduced. */
  readonly #titles: ReadonlyMap<string, string | undefined>
  readonly #shells: ReadonlyMap<string, Backend.BackgroundShell>
  readonly #askingCalls = new Map<string, string | undefined>()
  #members: Members = new Map()
  #hasTurn = false
  #localCommands = 0
  /** How the latest work ended, until an `idle` has reported that. */
  #ending: V2.IdleStateUpdate | undefined
  /** The latest state that each session was sent, as JSON. */
  #sent = new Map<string, string>()

  constructor(titles: ReadonlyMap<string, string | undefined>, shells: Facts["shells"], canStopSubagents: boolean) {
    this.#titles = titles
    this.#shells = shells
    this.#canStopSubagents = canStopSubagents
  }

  /** Notes the start or the end of a turn. */
  noteTurn(input: Extract<Input, { readonly _tag: "TurnStarted" | "TurnEnded" }>): void {
    this.#hasTurn = input._tag === "TurnStarted"
    this.#ending = input._tag === "TurnEnded" ? idleAfter(input.outcome, input.usage) : undefined
  }

  /** Notes how many commands that are no turn are running. `outcome` is given if one of them has just ended. */
  noteLocalCommands(count: number, outcome: Turn.Outcome | undefined): void {
    this.#localCommands = count
    if (outcome && !this.#hasTurn) this.#ending ??= idleAfter(outcome)
  }

  /** Notes that the user is being asked a request, and forgets the requests that are no longer open. */
  noteRequest(tree: Tree, requestId: string, callId: string | undefined): void {
    const sessions = [tree.root, ...Array.from(tree.subagents.values(), ({ state }) => state)]
    const open = new Set(sessions.flatMap(({ openRequests }) => openRequests))
    for (const id of this.#askingCalls.keys()) if (!open.has(id)) this.#askingCalls.delete(id)
    this.#askingCalls.set(requestId, callId)
  }

  /** Starts from the tree that a replay has built. */
  start(tree: Tree, hasTurn: boolean, localCommands: number): void {
    this.#hasTurn = hasTurn
    this.#localCommands = localCommands
    this.#members = membersOf(tree, undefined, this.#shells)
  }

  /** Makes the next `changes` send every state again. */
  forgetSent(): void {
    this.#sent.clear()
  }

  /** The ids of the subagents that the client knows, each after its parent. */
  subagentIds(): ReadonlyArray<string> {
    return [...this.#members.keys()].filter((id) => this.#titles.has(id))
  }

  /** Introduces every subagent again, as a resume must. */
  introductions(): ReadonlyArray<FrameV2> {
    return this.subagentIds().flatMap((id) => this.#onParent(id, {}))
  }

  /** The frames for each state that differs from the one that the client has. */
  changes(tree: Tree): ReadonlyArray<FrameV2> {
    const rootId = sessionIdOf(tree.root)
    const isAtWork = this.#hasTurn || this.#localCommands > 0
    const ending = isAtWork ? undefined : this.#ending
    if (!isAtWork) this.#ending = undefined
    const members = new Map(membersOf(tree, this.#members, this.#shells))
    this.#members = members
    const activities = activitiesOf(tree, {
      hasTurn: this.#hasTurn,
      localCommands: this.#localCommands,
      members,
      shells: this.#shells,
      askingCalls: this.#askingCalls,
      isIntroduced: (id) => this.#titles.has(id),
    })
    const before = this.#sent
    this.#sent = new Map()
    const frames: Array<FrameV2> = []
    for (const [id, activity] of activities) {
      const json = JSON.stringify(activity)
      if (id === rootId && ending)
        frames.push(...this.#framesOf(id, { state: "idle", ...ending, background: activity.background }))
      else if (json !== before.get(id)) frames.push(...this.#framesOf(id, activity))
      const isOver = id !== rootId && !tree.subagents.has(id) && activity.background.length === 0
      if (isOver) members.delete(id)
      else this.#sent.set(id, json)
    }
    return frames
  }

  /** A subagent's state is repeated on its parent, together with whether the subagent can be cancelled now. */
  #framesOf(sessionId: string, activity: Activity): ReadonlyArray<FrameV2> {
    const own = frame(sessionId, { sessionUpdate: "state_update", ...activity })
    if (!this.#members.has(sessionId)) return [own]
    if (!this.#titles.has(sessionId)) return []
    const capabilities = this.#canStopSubagents && activity.state !== "idle" ? { cancel: {} } : null
    return [own, ...this.#onParent(sessionId, { capabilities, state: activity })]
  }

  #onParent(sessionId: string, fields: Pick<V2.SubagentUpdate, "capabilities" | "state">): ReadonlyArray<FrameV2> {
    const parentId = this.#members.get(sessionId)?.parentId
    const title = this.#titles.get(sessionId)
    return parentId
      ? [frame(parentId, { sessionUpdate: "subagent_update", sessionId, ...(title && { title }), ...fields })]
      : []
  }
}
