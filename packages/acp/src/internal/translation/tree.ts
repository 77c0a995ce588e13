/** A session with its subagents: routes each event to the state of its session, and closes what a cycle or a turn leaves open. */
import type { SessionEvent, Turn } from "@acp-lifetime/core"
import * as Predicate from "effect/Predicate"
import * as Size from "../transport/frameSize.ts"
import * as BackgroundShells from "./backgroundShells.ts"
import * as Events from "./events.ts"
import { toSubagent, userMessage } from "./inputs.ts"
import { notice } from "./notices.ts"
import * as SessionStates from "./state.ts"
import type { SessionState, ShownSubagent, Status, Transition } from "./state.ts"
import { subagentChanged } from "./subagentUpdates.ts"
import * as Tools from "./tools.ts"
import * as Turns from "./turns.ts"
import type { Child, Input, Output, Phase, Setup } from "./types.ts"

/** A subagent that is at work, or that has finished in this turn. */
export interface Subagent extends ShownSubagent {
  /** The parent's call that waits for the child. A child without one works in the background. */
  readonly awaitedBy?: string | undefined
  /** True from the start of a new cycle in a subagent that is over, until that cycle does some work or ends. */
  readonly mayResume?: boolean
}

/** The state of a session and of its subagents. */
export interface Tree {
  readonly root: SessionState
  readonly subagents: ReadonlyMap<string, Subagent>
  /** The subagents that have finished in earlier turns, oldest first. One of them may be given work again. */
  readonly finished: ReadonlyMap<string, Pick<Subagent, "status"> & { readonly child: Child }>
}

const mostFinished = 1000

/** The tree of a session in which nothing has happened. */
export const initial = (setup: Setup): Tree => ({
  root: SessionStates.make(setup),
  subagents: new Map(),
  finished: new Map(),
})

const isOver = ({ status }: Subagent): boolean => status._tag !== "Created" && status._tag !== "Running"

const store = (tree: Tree, subagent: Subagent): Tree => ({
  ...tree,
  subagents: new Map(tree.subagents).set(subagent.state.child.id, subagent),
})

const stateOf = (tree: Tree, sessionId: string): SessionState | undefined =>
  sessionId === tree.root.setup.session.id ? tree.root : tree.subagents.get(sessionId)?.state

const andThen = ([tree, outputs]: Transition<Tree>, next: (tree: Tree) => Transition<Tree>): Transition<Tree> => {
  const [after, more] = next(tree)
  return [after, outputs.length === 0 ? more : [...outputs, ...more]]
}

/** Stores a subagent, and tells the client what has changed about it. */
const storeAndReport = (tree: Tree, subagent: Subagent): Transition<Tree> => {
  const { child } = subagent.state
  const old = tree.subagents.get(child.id)
  const outputs: Array<Output> = []
  if (old?.status._tag !== subagent.status._tag) outputs.push({ _tag: "ChildChanged", child, status: subagent.status })
  return [store(tree, subagent), [...outputs, ...subagentChanged(subagent, old)]]
}

const updateSession = (tree: Tree, sessionId: string, step: (state: SessionState) => Transition): Transition<Tree> => {
  const old = stateOf(tree, sessionId)
  if (!old) return [tree, []]
  const [state, outputs] = step(old)
  if (state === old) return [tree, outputs]
  const subagent = tree.subagents.get(sessionId)
  if (!subagent) return [{ ...tree, root: state }, outputs]
  return andThen([tree, outputs], () =>
    storeAndReport(tree, { ...subagent, state: { ...state, child: subagent.state.child } }),
  )
}

const updateSubagent = (tree: Tree, sessionId: string, update: (subagent: Subagent) => Subagent): Transition<Tree> => {
  const subagent = tree.subagents.get(sessionId)
  return subagent ? storeAndReport(tree, update(subagent)) : [tree, []]
}

/**
 * A subagent that ended with its parent may still report steps of its last cycle. Only a new cycle marks the subagent
 * as running again.
 */
const running = (subagent: Subagent): Subagent =>
  isOver(subagent) && !subagent.mayResume ? subagent : { ...subagent, status: { _tag: "Running" }, mayResume: false }

const retitled = (subagent: Subagent, title: string | undefined): Subagent =>
  !title || title === subagent.state.child.title
    ? subagent
    : { ...subagent, state: { ...subagent.state, child: { ...subagent.state.child, title: Size.label(title) } } }

const addSubagent = (
  tree: Tree,
  parent: SessionState,
  event: Omit<SessionEvent.Of<"ChildStarted">, "_tag" | "sessionId">,
): Transition<Tree> => {
  const depth = (parent.child?.depth ?? 0) + 1
  const call = Tools.find(parent, event)
  // A child from an earlier turn comes without its title.
  const title = Predicate.isString(call?.input.description) ? Size.label(call.input.description) : "Subagent"
  const child = { id: event.childId, parentId: SessionStates.sessionIdOf(parent), depth, title }
  const known: Subagent = tree.subagents.get(child.id) ?? {
    state: { ...SessionStates.make(parent.setup), child },
    status: { _tag: "Created" },
  }
  const status: Status = call && isOver(known) ? { _tag: "Created" } : known.status
  const awaitedBy = call?.callId ?? known.awaitedBy
  return storeAndReport(tree, { ...retitled(known, event.title), status, awaitedBy })
}

/** A call that succeeds while its child is at work has left it in the background. */
const moveToBackground = (tree: Tree, { sessionId, callId, error }: SessionEvent.Of<"ToolEnded">): Tree =>
  [...tree.subagents.values()]
    .filter(({ state, awaitedBy }) => error === undefined && state.child.parentId === sessionId && awaitedBy === callId)
    .reduce((next, subagent) => store(next, { ...subagent, awaitedBy: undefined }), tree)

/** Ends a session's cycle, after those of its foreground children. */
const end = (tree: Tree, sessionId: string, status: SessionEvent.CycleOutcome, phase: Phase): Transition<Tree> => {
  let result: Transition<Tree> = [tree, []]
  for (const [id, subagent] of tree.subagents) {
    if (subagent.state.child.parentId !== sessionId || subagent.awaitedBy === undefined) continue
    result = andThen(result, (next) => end(next, id, { _tag: "Interrupted", reason: "user" }, phase))
  }
  result = andThen(result, (next) =>
    updateSession(next, sessionId, (state) => Events.close(state, phase, status._tag === "Failed")),
  )
  return andThen(result, (next) =>
    updateSubagent(next, sessionId, (subagent) => ({
      ...subagent,
      awaitedBy: undefined,
      mayResume: false,
      ...(!isOver(subagent) && { status }),
    })),
  )
}

/**
 * Keeps the full state of the subagents that are still working, and of their ancestors. Only the identity of a finished
 * subagent is kept.
 */
const withoutFinished = (tree: Tree): Tree => {
  const kept = new Map<string, Subagent>()
  for (const live of tree.subagents.values()) {
    let subagent = isOver(live) && !live.mayResume ? undefined : live
    for (; subagent; subagent = tree.subagents.get(subagent.state.child.parentId))
      kept.set(subagent.state.child.id, subagent)
  }
  const done = [...tree.subagents].filter(([id]) => !kept.has(id))
  if (done.length === 0) return tree
  const added = done.map(([id, { state, status }]) => [id, { child: state.child, status }] as const)
  return { ...tree, subagents: kept, finished: new Map([...tree.finished, ...added].slice(-mostFinished)) }
}

/** Takes a finished subagent and its ancestors back into the tree. The client knows them already. */
const recall = (tree: Tree, sessionId: string): Tree => {
  const known = tree.subagents.has(sessionId) ? undefined : tree.finished.get(sessionId)
  if (!known) return tree
  const state = { ...SessionStates.make(tree.root.setup), child: known.child }
  return store(recall(tree, known.child.parentId), { state, status: known.status })
}

const endTurn = (
  tree: Tree,
  { turnId, kind, outcome }: Extract<Turn.Update, { _tag: "TurnEnded" }>,
): Transition<Tree> =>
  andThen(
    end(
      tree,
      SessionStates.sessionIdOf(tree.root),
      outcome._tag === "Failed" ? outcome : { _tag: "Completed" },
      "live",
    ),
    (next) => {
      const failure = outcome._tag === "Failed" ? outcome.failure : undefined
      // A wake has no prompt whose answer could carry its failure.
      const outputs =
        failure && kind === "wake" && !next.root.setup.traits?.seesTurnEnds
          ? notice(next.root, {
              id: turnId,
              severity: "error",
              title: "Work in the background failed",
              detail: failure.message,
            })
          : []
      return [withoutFinished({ ...next, root: { ...next.root, inputs: [] } }), outputs]
    },
  )

/** The events with which a child that was never introduced shows that it is at work. */
const eventsOfWork: ReadonlySet<Input["_tag"]> = new Set([
  "CycleStarted",
  "TextDelta",
  "ToolStarted",
  "PermissionAsked",
  "QuestionAsked",
  "ChildStarted",
])

/** Translates one input. */
export const step = (tree: Tree, input: Input, phase: Phase): Transition<Tree> => {
  if (phase !== "load") return route(tree, input, phase)
  const [root, outputs] = Turns.inHistory(tree.root, input)
  const shown: Transition<Tree> = [root === tree.root ? tree : { ...tree, root }, outputs]
  const isOfTurn = input._tag === "Prompted" || input._tag === "TurnEnded"
  return isOfTurn ? shown : andThen(shown, (next) => route(next, input, phase))
}

const route = (tree: Tree, input: Input, phase: Phase): Transition<Tree> => {
  if (input._tag === "TurnEnded") return endTurn(tree, input)
  if (input._tag === "ToolOutput") {
    return updateSession(tree, input.call.sessionId, (state) => Tools.printed(state, input.call, input.text))
  }
  if (input._tag === "Prompted") return [tree, userMessage(tree.root, input.inputId ?? input.turnId, input)]
  if (input._tag === "ShellFound") return [tree, BackgroundShells.found(input.shell)]
  if (input._tag === "ShellPrinted") return [tree, BackgroundShells.printed(input.shell, input.text)]
  if (!("sessionId" in input)) return [tree, []]
  const { sessionId } = input
  const state = stateOf(tree, sessionId)
  if (!state && tree.finished.has(sessionId)) return step(recall(tree, sessionId), input, phase)
  if (!state) {
    if (!eventsOfWork.has(input._tag)) return [tree, []]
    return andThen(addSubagent(tree, tree.root, { childId: sessionId }), (next) => step(next, input, phase))
  }
  const own = (next: Tree): Transition<Tree> =>
    updateSession(next, sessionId, (each) => Events.step(each, input, phase))
  switch (input._tag) {
    case "ChildStarted":
      return addSubagent(tree, state, input)
    case "CycleStarted":
      // A backend may run an empty cycle in a finished subagent, which must not replace the way in which it ended.
      return updateSubagent(tree, sessionId, (subagent) =>
        isOver(subagent) ? { ...subagent, mayResume: true } : running(subagent),
      )
    case "InputAdmitted": {
      const subagent = tree.subagents.get(sessionId)
      return andThen(own(tree), (next) => [next, subagent && phase !== "resume" ? toSubagent(subagent, input) : []])
    }
    case "InputDelivered":
    case "StepStarted":
      return andThen(updateSubagent(tree, sessionId, running), own)
    case "CycleEnded":
      return end(tree, sessionId, input.outcome, phase)
    case "SessionDeleted":
      return end(tree, sessionId, { _tag: "Interrupted", reason: "user" }, phase)
    case "TitleChanged":
      return state.child ? updateSubagent(tree, sessionId, (subagent) => retitled(subagent, input.title)) : own(tree)
    case "ToolEnded":
      return own(moveToBackground(tree, input))
    default:
      return own(tree)
  }
}
