/** A session with its subagents: routes each event to its lane, and ends what a cycle or turn takes with it. */
import type { SessionEvent, Turn } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Predicate from "effect/Predicate"
import type { Child, Input, Output, Phase, Setup } from "../../AcpTranslation.ts"
import { stopReasonOf } from "../result.ts"
import * as Size from "../size.ts"
import * as Events from "./events.ts"
import * as Lanes from "./lane.ts"
import type { Lane, Step } from "./lane.ts"
import * as Tools from "./tools.ts"

type Status = Extract<Output, { readonly _tag: "ChildChanged" }>["status"]

interface Branch {
  readonly lane: Lane & { readonly child: Child }
  readonly status: Status
  /** The parent's call that waits for the child. A child without one works in the background. */
  readonly awaitedBy?: string | undefined
}

export interface Tree {
  readonly root: Lane
  readonly branches: ReadonlyMap<string, Branch>
}

export const initial = (setup: Setup): Tree => ({ root: Lanes.make(setup), branches: new Map() })

const isOver = ({ status }: Branch): boolean => status._tag !== "Created" && status._tag !== "Running"

const put = (tree: Tree, branch: Branch): Tree => ({
  ...tree,
  branches: new Map(tree.branches).set(branch.lane.child.id, branch),
})

const laneOf = (tree: Tree, sessionId: string): Lane | undefined =>
  sessionId === tree.root.setup.session.id ? tree.root : tree.branches.get(sessionId)?.lane

const andThen = ([tree, outputs]: Step<Tree>, next: (tree: Tree) => Step<Tree>): Step<Tree> => {
  const [after, more] = next(tree)
  return [after, outputs.length === 0 ? more : [...outputs, ...more]]
}

const stateOf = ({ status, lane }: Branch): Acp.StateUpdate => {
  switch (status._tag) {
    case "Completed":
      return { state: "idle", stopReason: "end_turn" }
    case "Interrupted":
      return { state: "idle", stopReason: "cancelled" }
    case "Failed":
      return {
        state: "idle",
        stopReason: "error",
        error: { code: -32603, message: Size.label(status.failure.message) },
      }
    default:
      return { state: lane.asks.length > 0 ? "requires_action" : "running" }
  }
}

/** Stores a branch, and tells of what has changed about it. */
const change = (tree: Tree, branch: Branch): Step<Tree> => {
  const { child, setup } = branch.lane
  const old = tree.branches.get(child.id)
  const outputs: Array<Output> = []
  if (old?.status._tag !== branch.status._tag) outputs.push({ _tag: "ChildChanged", child, status: branch.status })
  const state = stateOf(branch)
  if (setup.capabilities.subagents && (!old || old.lane.child !== child || stateOf(old).state !== state.state)) {
    const update = { sessionUpdate: "subagent_update" as const, sessionId: child.id, title: child.title, state }
    outputs.push({ _tag: "Update", sessionId: child.parentId, update, child })
  }
  return [put(tree, branch), outputs]
}

const onLane = (tree: Tree, sessionId: string, step: (lane: Lane) => Step): Step<Tree> => {
  const old = laneOf(tree, sessionId)
  if (!old) return [tree, []]
  const [lane, outputs] = step(old)
  if (lane === old) return [tree, outputs]
  const branch = tree.branches.get(sessionId)
  if (!branch) return [{ ...tree, root: lane }, outputs]
  return andThen([tree, outputs], () => change(tree, { ...branch, lane: { ...lane, child: branch.lane.child } }))
}

const onBranch = (tree: Tree, sessionId: string, update: (branch: Branch) => Branch): Step<Tree> => {
  const branch = tree.branches.get(sessionId)
  return branch ? change(tree, update(branch)) : [tree, []]
}

const retitled = (branch: Branch, title: string | undefined): Branch =>
  !title || title === branch.lane.child.title
    ? branch
    : { ...branch, lane: { ...branch.lane, child: { ...branch.lane.child, title: Size.label(title) } } }

const adopt = (
  tree: Tree,
  parent: Lane,
  event: Omit<SessionEvent.Of<"ChildStarted">, "_tag" | "sessionId">,
): Step<Tree> => {
  const depth = (parent.child?.depth ?? 0) + 1
  const call = Tools.find(parent, event)
  // A child from an earlier turn comes without its title.
  const title = Predicate.isString(call?.input.description) ? Size.label(call.input.description) : "Subagent"
  const child = { id: event.childId, parentId: Lanes.idOf(parent), depth, title }
  const known: Branch = tree.branches.get(child.id) ?? {
    lane: { ...Lanes.make(parent.setup), child },
    status: { _tag: "Created" },
  }
  const awaitedBy = call?.callId ?? known.awaitedBy
  return change(tree, { ...retitled(known, event.title), awaitedBy })
}

/** A call that succeeds while its child is at work has left it in the background. */
const detach = (tree: Tree, { sessionId, callId, error }: SessionEvent.Of<"ToolEnded">): Tree =>
  [...tree.branches.values()]
    .filter(({ lane, awaitedBy }) => error === undefined && lane.child.parentId === sessionId && awaitedBy === callId)
    .reduce((next, branch) => put(next, { ...branch, awaitedBy: undefined }), tree)

/** Ends a session's cycle, after those of its foreground children. */
const end = (tree: Tree, sessionId: string, status: SessionEvent.CycleOutcome, phase: Phase): Step<Tree> => {
  let result: Step<Tree> = [tree, []]
  for (const [id, branch] of tree.branches) {
    if (branch.lane.child.parentId !== sessionId || branch.awaitedBy === undefined) continue
    result = andThen(result, (next) => end(next, id, { _tag: "Interrupted", reason: "user" }, phase))
  }
  result = andThen(result, (next) => onLane(next, sessionId, (lane) => Events.close(lane, phase)))
  return andThen(result, (next) =>
    onBranch(next, sessionId, (branch) => ({ ...branch, awaitedBy: undefined, ...(!isOver(branch) && { status }) })),
  )
}

/** Forgets each child that is done, unless one below it is not. */
const prune = (tree: Tree): Tree["branches"] => {
  const kept = new Map<string, Branch>()
  for (const live of tree.branches.values()) {
    let branch = isOver(live) ? undefined : live
    for (; branch; branch = tree.branches.get(branch.lane.child.parentId)) kept.set(branch.lane.child.id, branch)
  }
  return kept
}

const endTurn = (tree: Tree, kind: Turn.Kind, outcome: Turn.Outcome): Step<Tree> =>
  andThen(end(tree, Lanes.idOf(tree.root), { _tag: "Completed" }, "live"), (next) => {
    const { used } = next.root
    const failure = outcome._tag === "Failed" ? outcome.failure : undefined
    // A wake has no prompt whose answer could carry its failure.
    const outputs =
      failure && kind === "wake"
        ? Lanes.notice(next.root, "error", "Work in the background failed", failure.message)
        : []
    return [
      { root: { ...next.root, used: undefined, inputs: [] }, branches: prune(next) },
      used === undefined || (failure && stopReasonOf(failure) === undefined)
        ? outputs
        : [...outputs, { _tag: "Usage", used }],
    ]
  })

/** The events with which a child that was forgotten, or never announced, shows that it is at work. */
const signsOfLife: ReadonlySet<Input["_tag"]> = new Set([
  "CycleStarted",
  "TextDelta",
  "ToolStarted",
  "PermissionAsked",
  "QuestionAsked",
  "ChildStarted",
])

export const step = (tree: Tree, input: Input, phase: Phase): Step<Tree> => {
  if (input._tag === "TurnEnded") return endTurn(tree, input.kind, input.outcome)
  if (!("sessionId" in input)) return [tree, []]
  const { sessionId } = input
  const lane = laneOf(tree, sessionId)
  if (!lane) {
    if (!signsOfLife.has(input._tag)) return [tree, []]
    return andThen(adopt(tree, tree.root, { childId: sessionId }), (next) => step(next, input, phase))
  }
  const own = (next: Tree): Step<Tree> => onLane(next, sessionId, (each) => Events.step(each, input, phase))
  switch (input._tag) {
    case "ChildStarted":
      return adopt(tree, lane, input)
    case "CycleStarted":
      return onBranch(tree, sessionId, (branch) => ({ ...branch, status: { _tag: "Running" } }))
    case "CycleEnded":
      return end(tree, sessionId, input.outcome, phase)
    case "SessionDeleted":
      return end(tree, sessionId, { _tag: "Interrupted", reason: "user" }, phase)
    case "TitleChanged":
      return lane.child ? onBranch(tree, sessionId, (branch) => retitled(branch, input.title)) : own(tree)
    case "ToolEnded":
      return own(detach(tree, input))
    default:
      return own(tree)
  }
}
