/** Runs one session's updates through the translation, encodes the outputs for the client's version, and performs them. */
import type { Sessions, Turn } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import { constVoid } from "effect/Function"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import type { Fold, Input, Output, Phase } from "../../AcpTranslation.ts"
import * as AskAgain from "../editors/askAgain.ts"
import * as Asks from "./clientRequests.ts"
import { withoutCredentials } from "./credentials.ts"
import { editorOf } from "../editors/editors.ts"
import { Meter } from "./meter.ts"
import type { Action, Encoder, SessionProtocol } from "./sessionProtocol.ts"
import { canCut, type Peer, type Services, type View } from "../connection/services.ts"
import * as Spacing from "../editors/spacing.ts"

type Meta = Readonly<Record<string, unknown>>
type FollowOutput = Extract<Output, { readonly _tag: "FollowOutput" }>

/** A replay waits for the transport once in this many messages. */
const replayBatch = 64

const logNotShown = ({ _tag }: Input, defect: unknown): Effect.Effect<void> =>
  Effect.logError(`A ${_tag} could not be shown`, defect)

/** Shows one session to the client. What only some sessions need, such as requests, is made when it is first needed. */
export class Presenter {
  readonly #services: Services
  readonly #peer: Peer
  readonly #attached: Sessions.Attachment
  readonly #view: View
  readonly #protocol: SessionProtocol
  readonly #meter: Meter
  readonly #askAgain: AskAgain.AskAgain
  readonly #spacing: Spacing.Spacing | undefined
  /** Several fibers show things, and an older state must never be sent after a newer one. */
  readonly #oneAtATime = Semaphore.makeUnsafe(1)
  #asks: Asks.Asks | undefined
  /** The fibers that show the live output of tool calls. */
  #outputFibers: Map<string, Fiber.Fiber<void>> | undefined
  #metas: Map<string, Meta> | undefined
  #hasShownText = false
  #hasRunTools = false
  /**
   * During a replay, this holds the calls whose output is to be followed once the replay is over. Nearly all calls end
   * within the replay.
   */
  #toFollow: Map<string, FollowOutput> | undefined
  #sentInReplay = 0
  #current: { fold: Fold; readonly encoder: Encoder }
  #held: Array<Effect.Effect<void>> | undefined

  constructor(services: Services, peer: Peer, attached: Sessions.Attachment, view: View, protocol: SessionProtocol) {
    const editor = editorOf(peer.clientInfo())
    this.#services = services
    this.#peer = peer
    this.#attached = attached
    this.#view = view
    this.#protocol = protocol
    this.#meter = new Meter(services, peer, attached.info, view)
    this.#askAgain = AskAgain.make(editor)
    this.#spacing = editor.joinsMessages ? Spacing.make() : undefined
    this.#current = this.#newFold()
  }

  show(update: Turn.Update | Input): Effect.Effect<void> {
    if (update._tag === "Replayed") return this.#replay(update)
    const shown = this.#translate(update, "live")
    // A rollback or a redo changes the size of the context, and the client must have the new figure before its answer.
    const changesHistory = update._tag === "RolledBack" || update._tag === "Restored"
    return changesHistory ? Effect.andThen(shown, this.#meter.flush) : shown
  }

  /** Performs actions that no input has caused. `makeActions` is called once nothing else is being shown. */
  perform(makeActions: () => ReadonlyArray<Action>): Effect.Effect<void> {
    return this.#exclusively(() => this.#performFrom(0, makeActions(), undefined))
  }

  /** Sends an update that is no part of the conversation, such as the list of commands. It is not translated. */
  sendUpdate(update: Acp.SessionUpdate): Effect.Effect<void> {
    const frames = this.#current.encoder.encodeUpdate({ _tag: "Update", sessionId: this.#attached.info.id, update })
    const send = ({ sessionId, update }: (typeof frames)[number]): Effect.Effect<void> =>
      this.#peer.outbox.notify("session/update", { sessionId, update })
    return Effect.forEach(frames, send, { discard: true })
  }

  /** Waits until the client has the latest usage, or until the meter's deadline. */
  get usageSent(): Effect.Effect<void> {
    return this.#meter.flush
  }

  /**
   * Runs `reload`, and holds updates back until the resulting `Replayed`, which includes them. If `reload` fails, the
   * held updates are sent.
   */
  muted<A, E>(reload: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.suspend(() => {
      this.#held = []
      return Effect.tapCause(reload, () => this.#unmute())
    })
  }

  /** Whether updates are being held back for a replay that the client has asked for. */
  isMuted(): boolean {
    return this.#held !== undefined
  }

  /** Returns the `_meta` that the translation has added to a turn's result, and forgets it. */
  takeMeta(turnId: string): Meta | undefined {
    const meta = this.#metas?.get(turnId)
    this.#metas?.delete(turnId)
    return meta
  }

  /**
   * Runs the handler of a prompt, which the editor has just added to its thread. An editor that ignores requests between
   * prompts is first sent the open ones again.
   */
  duringPrompt<A, E>(handler: Effect.Effect<A, E>): Effect.Effect<A, E> {
    return Effect.suspend(() => {
      this.#spacing?.reset()
      return this.#askAgain.duringPrompt(handler)
    })
  }

  /** Whether the client has been sent any text since the latest prompt or command began its turn. */
  hasShownText(): boolean {
    return this.#hasShownText
  }

  /** Whether a tool has been called since the latest prompt or command began its turn. */
  hasRunTools(): boolean {
    return this.#hasRunTools
  }

  #newFold(): { fold: Fold; readonly encoder: Encoder } {
    const setup = {
      session: this.#attached.info,
      capabilities: this.#peer.capabilities(),
      clientInfo: this.#peer.clientInfo(),
      tools: this.#services.tools,
      history: canCut(this.#services),
      nativeFrames: this.#services.source.nativeFrames,
      ...this.#protocol.describeClient(),
    }
    const preview = (input: Input): ReadonlyArray<Output> => this.#current.fold(input, "resume")[1]
    return { fold: this.#services.translation.start(setup), encoder: this.#protocol.makeEncoder(setup, preview) }
  }

  /** Sends what was held back. An update that arrives meanwhile is added to the list, and so keeps its place. */
  #unmute(): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      for (const send of this.#held ?? []) yield* send
      this.#held = undefined
    })
  }

  /**
   * The SDK keeps messages in order, so a replay need not wait for each message. The replay waits once per batch, which
   * provides back-pressure.
   */
  #send(method: string, params: unknown): Effect.Effect<void> {
    if (this.#held) this.#held.push(this.#peer.outbox.notify(method, params))
    else if (this.#toFollow && ++this.#sentInReplay % replayBatch !== 0)
      this.#peer.outbox.notifyWithoutWaiting(method, params)
    else return this.#peer.outbox.notify(method, params)
    return Effect.void
  }

  #ask(output: Parameters<Asks.Asks["perform"]>[0]): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      const { ready, scope } = this.#view
      this.#asks ??= yield* Scope.provide(
        Asks.make(this.#services, this.#peer, this.#attached, ready, this.#askAgain),
        scope,
      )
      yield* this.#asks.perform(output)
    })
  }

  #follow({ call, output }: FollowOutput): Effect.Effect<void> {
    const key = JSON.stringify(call)
    const shown = Stream.runForEach(output, (text) => this.#translate({ _tag: "ToolOutput", call, text }, "live"))
    return Effect.map(this.#unfollow(key), () => {
      const fibers = (this.#outputFibers ??= new Map())
      const fiber = this.#view.fork(Effect.andThen(this.#view.ready, shown))
      fibers.set(key, fiber)
      fiber.addObserver(() => fibers.get(key) === fiber && fibers.delete(key))
    })
  }

  #unfollow(key: string): Effect.Effect<void> {
    return Effect.suspend(() => {
      const fiber = this.#outputFibers?.get(key)
      return fiber ? Fiber.interrupt(fiber) : Effect.void
    })
  }

  /** Notes whether an output shows text, and spaces its message for an editor that would join it to the one before. */
  #noteText(output: Output): Output {
    if (output._tag !== "Update" || output.sessionId !== this.#attached.info.id) return output
    this.#hasShownText ||= output.update.sessionUpdate === "agent_message_chunk"
    return this.#spacing ? { ...output, update: this.#spacing.apply(output.update) } : output
  }

  #perform(output: Action, input: Input | undefined): Effect.Effect<void> {
    switch (output._tag) {
      case "Update":
        return this.#send("session/update", { sessionId: output.sessionId, update: output.update })
      case "Run":
        return output.work
      case "Notify":
        return this.#send(output.method, output.params)
      case "AskPermission":
      case "AskQuestion":
      case "Answer":
      case "Withdraw":
        return this.#ask(output)
      case "Usage": {
        const reading = {
          used: output.used === "unknown" ? undefined : output.used,
          afterStep: input?._tag === "StepEnded",
        }
        return Effect.sync(() => this.#meter.update(reading))
      }
      case "FollowOutput":
        if (!this.#toFollow) return this.#follow(output)
        this.#toFollow.set(JSON.stringify(output.call), output)
        return Effect.void
      case "StopOutput": {
        const key = JSON.stringify(output.call)
        return this.#toFollow?.delete(key) ? Effect.void : this.#unfollow(key)
      }
      case "ResultMeta": {
        // A wake and a turn of a replay have no open prompt, so nothing would ever collect their `_meta`.
        if (this.#toFollow || (input?._tag === "TurnEnded" && input.kind === "wake")) return Effect.void
        const metas = (this.#metas ??= new Map())
        metas.set(output.turnId, { ...metas.get(output.turnId), ...output.meta })
        return Effect.void
      }
      case "ChildChanged":
        return Effect.void
    }
  }

  /** Performs outputs at once, up to the first that has to wait. It returns `Effect.void` itself if none has to. */
  #performFrom(first: number, outputs: ReadonlyArray<Action>, input: Input | undefined): Effect.Effect<void> {
    for (let index = first; index < outputs.length; index++) {
      const waiting = this.#perform(outputs[index]!, input)
      if (waiting === Effect.void) continue
      if (index === outputs.length - 1) return waiting
      return Effect.flatMap(waiting, () => this.#performFrom(index + 1, outputs, input))
    }
    return Effect.void
  }

  /** Shows an input at once, as far as that needs no waiting, and returns the rest as `#performFrom` does. */
  #translateNow(input: Input, phase: Phase): Effect.Effect<void> {
    if (input._tag === "TurnStarted" && input.kind !== "wake") this.#hasShownText = this.#hasRunTools = false
    this.#hasRunTools ||= input._tag === "ToolCalled"
    try {
      const current = this.#current
      const safe = withoutCredentials(input)
      const [next, outputs] = current.fold(safe, phase)
      current.fold = next
      const noted = outputs.map((output) => this.#noteText(output))
      const rest = this.#performFrom(0, current.encoder.encode(noted, safe, phase), input)
      return rest === Effect.void ? rest : Effect.catchDefect(rest, (defect) => logNotShown(input, defect))
    } catch (defect) {
      return logNotShown(input, defect)
    }
  }

  #exclusively(show: () => Effect.Effect<void>): Effect.Effect<void> {
    return this.#oneAtATime.withPermit(Effect.suspend(show))
  }

  #translate(input: Input, phase: Phase): Effect.Effect<void> {
    return this.#exclusively(() => this.#translateNow(input, phase))
  }

  /** A long history has tens of thousands of inputs, and few of them have to wait. */
  #translateAll(inputs: ReadonlyArray<Input>, phase: Phase): Effect.Effect<void> {
    let index = 0
    const untilWait = this.#exclusively(() => {
      while (index < inputs.length) {
        const rest = this.#translateNow(inputs[index++]!, phase)
        if (rest !== Effect.void) return rest
      }
      return Effect.void
    })
    return Effect.whileLoop({ while: () => index < inputs.length, body: () => untilWait, step: constVoid })
  }

  #replay({ history, updates }: Turn.UpdateOf<"Replayed">): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      if (this.#asks) yield* this.#asks.withdrawAll
      yield* Fiber.interruptAll([...(this.#outputFibers?.values() ?? [])])
      this.#current = this.#newFold()
      this.#held = undefined
      this.#spacing?.reset()
      const stillRunning = (this.#toFollow = new Map<string, FollowOutput>())
      const phase = history ? "load" : "resume"
      yield* Effect.ensuring(
        this.#translateAll(updates, phase),
        Effect.sync(() => (this.#toFollow = undefined)),
      )
      yield* Effect.forEach(stillRunning.values(), (output) => this.#follow(output), { discard: true })
      yield* this.#meter.restart({ history })
    })
  }
}
