/**
 * Makes every frame that a v2 client is sent for a session. All content, such as a text, a title or a command's output,
 * comes from the translation's outputs, so a decorator's changes hold in v2 too. The encoder adds what v2 requires of
 * any agent: the states, the echo of a prompt and the end of a replay.
 */
import type { Backend, Turn } from "@acp-lifetime/core"
import { stringAt } from "@acp-lifetime/shared/json"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import type { Encoder } from "../session/sessionProtocol.ts"
import { blocksOfMessage } from "../translation/inputs.ts"
import * as Tree from "../translation/tree.ts"
import type { Exchange, Input, Output, Phase, Setup, Update } from "../translation/types.ts"
import { withoutAwaited } from "./activity.ts"
import { frame, type FrameV2, shellOpened, shellReminder, terminalChunks, terminalExited } from "./frames.ts"
import { type ActionV2, Replay } from "./replay.ts"
import { States } from "./states.ts"
import * as ToolCalls from "./toolCalls.ts"
import { encodeUpdate, userMessage } from "./updates.ts"

type Actions = ReadonlyArray<ActionV2>
type Shell = Backend.BackgroundShell
type Permission<Request> = Exchange<Request, V1.RequestPermissionResponse>

/** What an encoder works with. */
export interface Parts {
  readonly setup: Setup
  /** Gives the translation's outputs for an input, and does not advance the translation. */
  readonly preview: (input: Input) => ReadonlyArray<Output>
  /** Starts reading a shell in the background. It is absent if the backend cannot follow or stop background work. */
  readonly followShell: ((shell: Shell) => Effect.Effect<void>) | undefined
  readonly isOwnPrompt: (prompted: Turn.UpdateOf<"Prompted">) => boolean
}

/** What the session is doing when its replay ends. */
export interface Present {
  /** True if the client asked for the history, with `replayFrom`. */
  readonly isRequested: boolean
  /** A session that was just made is known to be idle, so its state is not sent. */
  readonly isNew: boolean
  readonly title: string | undefined
  readonly hasTurn: boolean
  readonly localCommands: number
  readonly shells: ReadonlyArray<Shell>
}

/** The encoder of one fold. It begins with a replay, which `endReplay` ends. */
export class EncoderV2 implements Encoder {
  readonly #parts: Parts
  readonly #rootId: string
  /** The title of each subagent that the translation has introduced. The client is sent nothing of any other subagent. */
  readonly #titles = new Map<string, string | undefined>()
  /** The shells in the background that the client has been shown, and that still run. */
  readonly #shells = new Map<string, Shell>()
  readonly #calls = ToolCalls.make((shell) => this.#openShell(shell))
  readonly #states: States
  /** The states are read from a tree of the encoder's own, so that they are true under any translation. */
  #tree: Tree.Tree
  #replay: Replay | undefined = new Replay()
  /** The shells that the outputs of the current input have opened. */
  #newShells: Array<Shell> = []
  /** Chunks that name no message are given one id for each value of this count. */
  #unnamedMessages = 0

  constructor(parts: Parts) {
    this.#parts = parts
    this.#rootId = parts.setup.session.id
    this.#tree = Tree.initial(parts.setup)
    this.#states = new States(this.#titles, this.#shells, !!parts.followShell)
  }

  encode(outputs: ReadonlyArray<Output>, input: Input, phase: Phase): Actions {
    if (input._tag === "ShellPrinted") return this.#shellOutput(input.shell, outputs)
    const before = this.#tree
    const [tree] = Tree.step(before, input, phase)
    this.#tree = tree
    const isTurnEdge = phase === "live" && (input._tag === "TurnStarted" || input._tag === "TurnEnded")
    const echo = phase === "live" ? this.#missingEcho(input, outputs) : []
    const actions = [...echo, ...this.#encodeAll(outputs, input)]
    if (isTurnEdge) this.#states.noteTurn(input)
    if (isTurnEdge || input._tag === "InputDelivered" || input._tag === "ToolStarted") this.#unnamedMessages++
    const replay = this.#replay
    if (replay) return actions.flatMap((action) => replay.inPlaceOf(action))
    if (tree === before && !isTurnEdge && this.#newShells.length === 0) return actions
    return [...actions, ...this.#followNewShells(), ...this.#states.changes(tree)]
  }

  encodeUpdate(output: Update): ReadonlyArray<FrameV2> {
    const { sessionId, update } = output
    if (!this.#isKnown(sessionId)) return []
    if (update.sessionUpdate !== "subagent_update") {
      const unnamedId = `${this.#parts.setup.traits?.foldId}_${this.#unnamedMessages}`
      return encodeUpdate(output, this.#calls, unnamedId).map((each) => frame(sessionId, each))
    }
    // `States` reports what a subagent is doing, so only the subagent itself and its title are introduced here.
    const { sessionId: childId } = update
    const title = update.title ?? this.#titles.get(childId)
    if (this.#titles.has(childId) && this.#titles.get(childId) === title) return []
    this.#titles.set(childId, title)
    return [frame(sessionId, { sessionUpdate: "subagent_update", sessionId: childId, ...(title && { title }) })]
  }

  /** Ends the replay, and sends the title, the running shells, the states and the open requests. */
  endReplay({ isRequested, isNew, title, hasTurn, localCommands, shells }: Present): Actions {
    const replay = this.#replay
    this.#replay = undefined
    const running = withoutAwaited(this.#tree, shells)
    const opened = running.flatMap((shell) => this.#showFoundShell(shell))
    this.#states.start(this.#tree, hasTurn, localCommands)
    const introductions = this.#states.introductions()
    const completed = isRequested ? [...this.#states.subagentIds(), this.#rootId] : []
    const states = this.#states.changes(this.#tree)
    // The history holds neither the exit code nor the output of a shell that ended in the background.
    const exited = [...(replay?.shells ?? [])].filter(([id]) => !this.#shells.has(id))
    return [
      ...introductions,
      ...exited.map(([id, sessionId]) => frame(sessionId, terminalExited(id, undefined))),
      ...completed.map((sessionId) => frame(sessionId, { sessionUpdate: "replay_complete" })),
      ...(isNew ? [] : [this.#sessionInfo(title)]),
      ...opened,
      ...this.#followNewShells(),
      ...(isNew && !hasTurn ? [] : states),
      ...(replay?.requests ?? []),
    ]
  }

  /** Sends the title, the subagents, the shells and the states again, for a resume without a replay of an open session. */
  repeatPresent(title: string | undefined): Actions {
    this.#states.forgetSent()
    const shells = Array.from(this.#shells.values(), (shell) => frame(shell.sessionId, shellReminder(shell)))
    return [this.#sessionInfo(title), ...this.#states.introductions(), ...shells, ...this.#changedStates()]
  }

  /** Reports how many commands that are no turn are running. `outcome` is given if one of them has just ended. */
  localCommandsChanged(count: number, outcome?: Turn.Outcome): Actions {
    this.#states.noteLocalCommands(count, outcome)
    return this.#changedStates()
  }

  /** Ends the terminal of a shell in the background. */
  shellExited({ id, sessionId }: Shell, exitCode: number | undefined): Actions {
    return this.#shells.delete(id) ? [frame(sessionId, terminalExited(id, exitCode)), ...this.#changedStates()] : []
  }

  #changedStates(): Actions {
    return this.#replay ? [] : this.#states.changes(this.#tree)
  }

  #isKnown(sessionId: string): boolean {
    return sessionId === this.#rootId || this.#titles.has(sessionId)
  }

  #encodeAll(outputs: ReadonlyArray<Output>, input: Input): Actions {
    const sentMessages = new Set<string>()
    return outputs.flatMap((output): Actions => {
      const messageId = userChunkOf(output)?.messageId
      if (output._tag !== "Update" || !messageId) return this.#encodeOne(output, input)
      // The chunks of a user's message all come from one input, and are sent as one whole message.
      if (sentMessages.has(messageId) || !this.#isKnown(output.sessionId)) return []
      sentMessages.add(messageId)
      const blocks = outputs.map(userChunkOf).flatMap((chunk) => (chunk?.messageId === messageId ? chunk.content : []))
      return userMessage(messageId, blocks).map((update) => frame(output.sessionId, update))
    })
  }

  #encodeOne(output: Output, input: Input): Actions {
    switch (output._tag) {
      case "Update":
        return this.encodeUpdate(output)
      case "Notify":
        // v2 allows no notification of an extension unless its name begins with an underscore.
        return /^(_|elicitation\/)/.test(output.method) ? [output] : []
      case "AskPermission":
      case "AskQuestion": {
        const { requestId } = output
        this.#states.noteRequest(this.#tree, requestId, "callId" in input ? input.callId : undefined)
        return [output._tag === "AskQuestion" ? output : { ...output, ...this.#permission(requestId, output) }]
      }
      default:
        return [output]
    }
  }

  #permission(requestId: string, { request, answer }: Permission<V1.RequestPermissionRequest>): Permission<object> {
    return {
      request: Effect.map(request, (given) => this.#calls.encodePermission(requestId, given)),
      answer: (response) => {
        const next = answer(response)
        return next._tag === "AskNext" ? { _tag: "AskNext", ...this.#permission(requestId, next) } : next
      },
    }
  }

  /** A v1 client shows its own prompt whatever the translation does. A v2 client shows the echo, so it always gets one. */
  #missingEcho(input: Input, outputs: ReadonlyArray<Output>): Actions {
    if (input._tag !== "Prompted" || outputs.some(userChunkOf) || !this.#parts.isOwnPrompt(input)) return []
    const messageId = (input.command ? undefined : input.inputId) ?? input.turnId
    return userMessage(messageId, blocksOfMessage(this.#parts.setup, input)).map((update) =>
      frame(this.#rootId, update),
    )
  }

  /** The session's title as the translation would show it. The update is due even if there is no title to show. */
  #sessionInfo(given: string | undefined): FrameV2 {
    const outputs = given ? this.#parts.preview({ _tag: "TitleChanged", sessionId: this.#rootId, title: given }) : []
    const title = updatesIn(outputs).find((update) => update.sessionUpdate === "session_info_update")?.title
    return frame(this.#rootId, { sessionUpdate: "session_info_update", ...(title && { title }) })
  }

  #openShell(shell: Shell): ReturnType<ToolCalls.OpenShell> {
    if (!this.#parts.followShell) return undefined
    if (this.#replay) {
      this.#replay.shells.set(shell.id, shell.sessionId)
      return [shellOpened(shell, false)]
    }
    if (this.#shells.has(shell.id)) return []
    this.#shells.set(shell.id, shell)
    this.#newShells.push(shell)
    return [shellOpened(shell, true)]
  }

  /** Opens the terminal of a shell that the backend has listed, unless the translation hides that shell. */
  #showFoundShell(shell: Shell): Actions {
    const outputs = this.#parts.preview({ _tag: "ShellFound", shell })
    for (const output of outputs) {
      if (output._tag !== "Update" || output.update.sessionUpdate !== "subagent_update") continue
      const { sessionId, title } = output.update
      if (this.#isKnown(output.sessionId) && !this.#isKnown(sessionId)) this.#titles.set(sessionId, title ?? undefined)
    }
    const call = updatesIn(outputs).find((update) => update.sessionUpdate === "tool_call")
    if (!call || !this.#isKnown(shell.sessionId)) return []
    const shown = { ...shell, command: call.title, directory: stringAt(call._meta, "terminal_info", "cwd") }
    return (this.#openShell(shown) ?? []).map((update) => frame(shell.sessionId, update))
  }

  #followNewShells(): Actions {
    const { followShell } = this.#parts
    return this.#newShells.splice(0).flatMap((shell) => (followShell ? { _tag: "Run", work: followShell(shell) } : []))
  }

  #shellOutput({ id, sessionId }: Shell, outputs: ReadonlyArray<Output>): Actions {
    if (!this.#shells.has(id)) return []
    return updatesIn(outputs)
      .flatMap(({ _meta }) => terminalChunks(id, stringAt(_meta, "terminal_output", "data") ?? ""))
      .map((update) => frame(sessionId, update))
  }
}

function updatesIn(outputs: ReadonlyArray<Output>): ReadonlyArray<V1.SessionUpdate> {
  return outputs.flatMap((output) => (output._tag === "Update" ? output.update : []))
}

function userChunkOf(output: Output): V1.ContentChunk | undefined {
  return output._tag === "Update" && output.update.sessionUpdate === "user_message_chunk" ? output.update : undefined
}
