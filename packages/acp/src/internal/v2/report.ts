/**
 * What v2 says of a session beyond its items: where a replay ends, what the session and each subagent are doing, and what
 * runs in the background. It is the last stage of the fold, and reads the tree that the earlier ones keep.
 */
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import { toBlock } from "../translation/content.ts"
import * as Size from "../transport/frameSize.ts"
import { sessionIdOf, type Step } from "../translation/state.ts"
import type { Report, Tree } from "../translation/tree.ts"
import type { Input, Output, Phase } from "../translation/types.ts"
import { activitiesOf, type Activity, type Facts, membersOf, withoutAwaited } from "./activity.ts"
import { idleAfter, openShell, terminalChunks, terminalExited, update } from "./frames.ts"
import { emptyReplay, type Replay, replayed } from "./replay.ts"

type Outputs = ReadonlyArray<Output>
type Of<Tag extends Input["_tag"]> = Extract<Input, { readonly _tag: Tag }>

interface State extends Facts {
  readonly canStopSubagents: boolean
  readonly replay: Replay | undefined
  /** How the latest work ended, until an `idle` has said so. */
  readonly ending: V2.IdleStateUpdate | undefined
  /** Each session's latest state, as JSON, and the tree that it was read from. */
  readonly sent: ReadonlyMap<string, string>
  readonly tree: Tree | undefined
}

/** The frames of one session's state. A subagent's is repeated on its parent, with the control that it has now. */
const stateFrames = ({ members, canStopSubagents }: State, sessionId: string, activity: Activity): Outputs => {
  const child = members.get(sessionId)?.child
  const own = update(sessionId, { sessionUpdate: "state_update", ...activity }, child)
  if (!child) return [own]
  const capabilities = canStopSubagents && activity.state !== "idle" ? { cancel: {} } : null
  const mirror = { sessionId, title: child.title, capabilities, state: activity }
  return [own, update(child.parentId, { sessionUpdate: "subagent_update", ...mirror }, child)]
}

/** Sends each state that differs from the one that the client has. */
const reportStates = (state: State, tree: Tree): Step<State> => {
  const rootId = sessionIdOf(tree.root)
  const isAtWork = state.hasTurn || state.localCommands > 0
  const ending = isAtWork ? undefined : state.ending
  const members = new Map(state.members)
  const sent = new Map<string, string>()
  const outputs: Array<Output> = []
  for (const [sessionId, activity] of activitiesOf(tree, state)) {
    const json = JSON.stringify(activity)
    if (sessionId === rootId && ending)
      outputs.push(...stateFrames(state, rootId, { state: "idle", ...ending, background: activity.background }))
    else if (json !== state.sent.get(sessionId)) outputs.push(...stateFrames(state, sessionId, activity))
    const isOver = sessionId !== rootId && !tree.subagents.has(sessionId) && activity.background.length === 0
    if (isOver) members.delete(sessionId)
    else sent.set(sessionId, json)
  }
  return [{ ...state, members, sent, tree, ending: isAtWork ? state.ending : undefined }, outputs]
}

/** A resume announces every subagent anew, each after its parent. */
const announcements = ({ members }: State): Outputs =>
  Array.from(members.values(), ({ child }) =>
    update(child.parentId, { sessionUpdate: "subagent_update", sessionId: child.id, title: child.title }, child),
  )

const infoOf = (tree: Tree, title: string | undefined): Output =>
  update(sessionIdOf(tree.root), { sessionUpdate: "session_info_update", ...(title && { title: Size.label(title) }) })

/** Tells a client that resumes without a replay of the shells that it may have forgotten. It keeps their output. */
const shellReminders = ({ shells }: State): Outputs =>
  Array.from(shells.values(), ({ id: terminalId, sessionId, command }) =>
    update(sessionId, {
      sessionUpdate: "terminal_update",
      terminalId,
      command: Size.label(command),
      capabilities: { cancel: {} },
    }),
  )

const endReplay = (before: State, tree: Tree, input: Of<"ReplayEnded">): Step<State> => {
  const { isRequested, isNew, hasTurn, localCommands } = input
  const running = withoutAwaited(tree, input.shells)
  const shells = new Map(running.map((shell) => [shell.id, shell]))
  const members = membersOf(tree, undefined, shells)
  const ended: State = { ...before, replay: undefined, hasTurn, localCommands, shells, members }
  const [state, states] = reportStates(ended, tree)
  // The history does not hold the exit code or the output of a shell that ended in the background.
  const exits = (before.replay?.shells ?? [])
    .filter(({ id }) => !shells.has(id))
    .map(({ id, sessionId }) => update(sessionId, terminalExited(id, undefined)))
  const markers = [...members.keys(), sessionIdOf(tree.root)].map((id) =>
    update(id, { sessionUpdate: "replay_complete" }),
  )
  return [
    state,
    [
      ...announcements(ended),
      ...exits,
      ...(isRequested ? markers : []),
      ...(isNew ? [] : [infoOf(tree, input.title)]),
      ...running.flatMap((shell) => [openShell(shell, true), { _tag: "FollowShell", shell } as const]),
      ...(isNew && !hasTurn ? [] : states),
      ...(before.replay?.requests ?? []),
    ],
  ]
}

/** What a subagent is told shows in its own transcript, as a message from another session and not from the user. */
const toSubagent = (tree: Tree, { sessionId, inputId, origin, content }: Of<"InputAdmitted">): Outputs => {
  const subagent = tree.subagents.get(sessionId)
  if (!subagent || origin !== "user") return []
  const { child } = subagent.state
  const blocks = content.map(toBlock)
  const message: V2.SessionUpdate = {
    sessionUpdate: "session_message",
    messageId: inputId,
    ...(subagent.status._tag === "Created" && { senderSessionId: child.parentId }),
    recipientSessionId: sessionId,
    content: (Size.fits(blocks) ? blocks : [Size.leftOut("the message")]) as Array<V2.ContentBlock>,
  }
  return [update(sessionId, message, child)]
}

/** Takes note of an input that the tree knows nothing of, or not enough. */
const note = (state: State, tree: Tree, input: Input, phase: Phase): Step<State> => {
  switch (input._tag) {
    case "TurnStarted":
      return [{ ...state, hasTurn: true, ending: undefined }, []]
    case "TurnEnded":
      return [{ ...state, hasTurn: false, ending: idleAfter(input.outcome, input.usage) }, []]
    case "LocalCommands": {
      const { count: localCommands, outcome } = input
      const own = outcome && idleAfter(outcome)
      return [{ ...state, localCommands, ending: state.ending ?? (state.hasTurn ? undefined : own) }, []]
    }
    case "PermissionAsked":
    case "QuestionAsked": {
      const sessions = [tree.root, ...Array.from(tree.subagents.values(), (subagent) => subagent.state)]
      const open = new Set(sessions.flatMap(({ openRequests }) => openRequests))
      const askingCalls = new Map([...state.askingCalls].filter(([requestId]) => open.has(requestId)))
      if (input.callId !== undefined) askingCalls.set(input.requestId, input.callId)
      return [{ ...state, askingCalls }, []]
    }
    case "InputAdmitted":
      return [state, phase === "resume" ? [] : toSubagent(tree, input)]
    case "ShellPrinted":
    case "ShellExited": {
      const shell = state.shells.get(input.shellId)
      if (!shell) return [state, []]
      const { id, sessionId } = shell
      if (input._tag === "ShellPrinted")
        return [state, terminalChunks(id, input.text).map((chunk) => update(sessionId, chunk))]
      const shells = new Map([...state.shells].filter(([other]) => other !== id))
      return [{ ...state, shells }, [update(sessionId, terminalExited(id, input.exitCode))]]
    }
    case "StateWanted":
      return [
        { ...state, sent: new Map() },
        [infoOf(tree, input.title), ...announcements(state), ...shellReminders(state)],
      ]
    default:
      return [state, []]
  }
}

/** Opens the terminal of each shell that has just gone to the background. */
const withShells = (state: State, shown: Outputs): Step<State> => {
  if (!shown.some(({ _tag }) => _tag === "FollowShell")) return [state, shown]
  const shells = new Map(state.shells)
  const outputs = shown.flatMap((output) => {
    if (output._tag !== "FollowShell") return [output]
    if (shells.has(output.shell.id)) return []
    shells.set(output.shell.id, output.shell)
    return [openShell(output.shell, true), output]
  })
  return [{ ...state, shells }, outputs]
}

const step = (before: State, tree: Tree, input: Input, phase: Phase, shown: Outputs): Step<State> => {
  if (input._tag === "ReplayEnded") return endReplay(before, tree, input)
  const [noted, own] = note(before, tree, input, phase)
  if (noted.replay) {
    const [replay, outputs] = replayed(noted.replay, shown)
    return [replay === noted.replay ? noted : { ...noted, replay }, [...outputs, ...own]]
  }
  const [state, outputs] = withShells(noted, shown)
  if (state === before && tree === before.tree) return [state, own.length === 0 ? outputs : [...outputs, ...own]]
  const [next, states] = reportStates({ ...state, members: membersOf(tree, state.members, state.shells) }, tree)
  return [next, [...outputs, ...own, ...states]]
}

const reportOf = (state: State): Report => {
  const self: Report = (tree, input, phase, shown) => {
    const [next, outputs] = step(state, tree, input, phase, shown)
    return [next === state ? self : reportOf(next), outputs]
  }
  return self
}

/** The report of a new fold, which begins with a replay. */
export const makeReport = (canStopSubagents: boolean): Report =>
  reportOf({
    canStopSubagents,
    replay: emptyReplay,
    hasTurn: false,
    localCommands: 0,
    ending: undefined,
    members: new Map(),
    shells: new Map(),
    askingCalls: new Map(),
    sent: new Map(),
    tree: undefined,
  })
