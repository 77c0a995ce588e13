/** Runs one session's updates through the translation, and performs its outputs. */
import type { Backend, Turn } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import type { Fold, Input, Output, Phase, Setup } from "../AcpTranslation.ts"
import * as Asks from "./asks.ts"
import { withoutCredentials } from "./credentials.ts"
import { editorOf } from "./editors.ts"
import * as Meter from "./meter.ts"
import { type Attached, canCut, notify, notifyWithoutWaiting, type Peer, type Services } from "./services.ts"
import * as Spacing from "./spacing.ts"

type Meta = Readonly<Record<string, unknown>>
type FollowOutput = Extract<Output, { readonly _tag: "FollowOutput" }>

/** What the presenter of a v2 client needs besides. */
export interface ForV2 {
  /** The `Setup.v2` for a new fold. */
  readonly setup: () => Setup["v2"]
  readonly followShell: (shell: Backend.BackgroundShell) => Effect.Effect<void>
}

/** Shows one session to the client. */
export interface Presenter {
  readonly show: (update: Turn.Update | Input) => Effect.Effect<void>
  /** Holds updates back until the `Replayed` that `reload` brings about, which has them all. If it fails, they go out. */
  readonly muted: <A, E>(reload: Effect.Effect<A, E>) => Effect.Effect<A, E>
  /** Whether updates are being held back for a replay that the client has asked for. */
  readonly isMuted: () => boolean
  /** Hands over, once, what the translation added to a turn's result. */
  readonly takeMeta: (turnId: string) => Meta | undefined
  /** Runs the handler of a prompt, which the editor has just added to its thread. */
  readonly duringPrompt: <A, E>(handler: Effect.Effect<A, E>) => Effect.Effect<A, E>
  /** Whether the client has been sent any text since the latest prompt or command began its turn. */
  readonly hasShownText: () => boolean
  /** Whether a tool has been called since then. */
  readonly hasRunTools: () => boolean
}

/** A replay waits for the transport once in this many messages. */
const replayBatch = 64

/** The presenter lasts as long as the scope. `ready` waits until the client knows the session. */
export const make = Effect.fnUntraced(function* (
  services: Services,
  peer: Peer,
  attached: Attached,
  ready: Effect.Effect<void>,
  v2: ForV2 | undefined,
): Effect.fn.Return<Presenter, never, Scope.Scope> {
  const session = attached.info
  const asks = yield* Asks.make(services, peer, attached, ready)
  const meter = yield* Meter.make(services, peer, session, ready)
  const { translation, tools } = services
  const start = (): Fold =>
    translation.start({
      session,
      capabilities: peer.capabilities(),
      clientInfo: peer.clientInfo(),
      tools,
      history: canCut(services),
      ...(v2 && { v2: v2.setup() }),
    })
  const followers = yield* FiberMap.make<string>()
  const metas = new Map<string, Meta>()
  const spacing = editorOf(peer.clientInfo()).joinsMessages ? Spacing.make() : undefined
  let hasShownText = false
  let hasRunTools = false
  /** The client that asks for a rollback or a redo is shown it before its answer, and then again by the session's update. */
  let latestRollback: { readonly turnIds: string; readonly shown: Latch.Latch } | undefined
  /** During a replay, the calls whose output is followed after it. Nearly all of them end before that. */
  let toFollow: Map<string, FollowOutput> | undefined
  let sentInReplay = 0
  let fold = start()
  let held: Array<Effect.Effect<void>> | undefined

  const unlessMuted = (send: Effect.Effect<void>): Effect.Effect<void> => {
    if (!held) return send
    held.push(send)
    return Effect.void
  }

  /** Sends what was held back. An update that arrives meanwhile is added to the list, and so keeps its place. */
  const unmute = Effect.gen(function* () {
    for (const send of held ?? []) yield* send
    held = undefined
  })

  /** The SDK keeps messages in order, so a replay need not wait for each. Waiting now and then is its back-pressure. */
  const send = (method: string, params: unknown): Effect.Effect<void> =>
    unlessMuted((toFollow && ++sentInReplay % replayBatch !== 0 ? notifyWithoutWaiting : notify)(peer, method, params))

  const follow = ({ call, output }: FollowOutput): Effect.Effect<void> => {
    const shown = Stream.runForEach(output, (text) => translate({ _tag: "ToolOutput", call, text }, "live"))
    return Effect.asVoid(FiberMap.run(followers, JSON.stringify(call), Effect.andThen(ready, shown)))
  }

  const perform = (output: Output, input: Input): Effect.Effect<void> => {
    switch (output._tag) {
      case "Update": {
        const { sessionId, update } = output
        if (sessionId !== session.id) return send("session/update", { sessionId, update: peer.adapt(update) })
        hasShownText ||= update.sessionUpdate === "agent_message_chunk"
        return send("session/update", { sessionId, update: peer.adapt(spacing?.apply(update) ?? update) })
      }
      case "UpdateV2":
        return send("session/update", { sessionId: output.sessionId, update: output.update })
      case "FollowShell":
        return v2?.followShell(output.shell) ?? Effect.void
      case "Notify":
        return send(output.method, output.params)
      case "AskPermission":
      case "AskPermissionV2":
      case "AskQuestion":
      case "Answer":
      case "Withdraw":
        return asks.perform(output)
      case "Usage":
        return meter.update({ used: output.recount ? undefined : output.used, afterStep: input._tag === "StepEnded" })
      case "FollowOutput":
        if (!toFollow) return follow(output)
        toFollow.set(JSON.stringify(output.call), output)
        return Effect.void
      case "StopOutput": {
        const key = JSON.stringify(output.call)
        return toFollow?.delete(key) ? Effect.void : FiberMap.remove(followers, key)
      }
      case "ResultMeta":
        // A wake has no prompt, so nothing would ever collect its `_meta`.
        if (input._tag === "TurnEnded" && input.kind === "wake") return Effect.void
        return Effect.sync(() => void metas.set(output.turnId, { ...metas.get(output.turnId), ...output.meta }))
      case "ChildChanged":
        return Effect.void
    }
  }

  const translateNow = (input: Input, phase: Phase): Effect.Effect<void> =>
    Effect.suspend(() => {
      if (input._tag === "TurnStarted" && input.kind !== "wake") hasShownText = hasRunTools = false
      hasRunTools ||= input._tag === "ToolCalled"
      const [next, outputs] = fold(withoutCredentials(input), phase)
      fold = next
      if (outputs.length > 1) return Effect.forEach(outputs, (output) => perform(output, input), { discard: true })
      return outputs[0] ? perform(outputs[0], input) : Effect.void
    }).pipe(Effect.catchDefect((defect) => Effect.logError(`A ${input._tag} could not be shown`, defect)))

  // Several fibers show things, and in v2 an older state must never be sent after a newer one.
  const oneAtATime = v2 && (yield* Semaphore.make(1))
  const translate: typeof translateNow = oneAtATime
    ? (input, phase) => oneAtATime.withPermit(translateNow(input, phase))
    : translateNow

  const replay = Effect.fnUntraced(function* ({ history, updates }: Extract<Turn.Update, { _tag: "Replayed" }>) {
    yield* asks.withdrawAll
    yield* FiberMap.clear(followers)
    fold = start()
    held = undefined
    spacing?.reset()
    const stillRunning = (toFollow = new Map<string, FollowOutput>())
    const phase = history ? "load" : "resume"
    yield* Effect.ensuring(
      Effect.forEach(updates, (update) => translate(update, phase), { discard: true }),
      Effect.sync(() => (toFollow = undefined)),
    )
    yield* Effect.forEach(stillRunning.values(), follow, { discard: true })
    yield* meter.restart({ history })
  })

  const showRollback = Effect.fnUntraced(function* (update: Turn.UpdateOf<"RolledBack" | "Restored">) {
    const turnIds = JSON.stringify([update._tag, update.turnIds])
    if (latestRollback?.turnIds === turnIds) return yield* latestRollback.shown.await
    const shown = yield* Latch.make()
    latestRollback = { turnIds, shown }
    yield* translate(update, "live").pipe(Effect.andThen(meter.flush), Effect.ensuring(shown.open))
  })

  return {
    show: (update) => {
      if (update._tag === "Replayed") return replay(update)
      if (update._tag === "RolledBack" || update._tag === "Restored") return showRollback(update)
      if (update._tag === "Boundary") latestRollback = undefined
      const shown = translate(update, "live")
      if (update._tag !== "TurnEnded") return shown
      // The meter's figures come before what ends the turn for the client: `idle` in v2, and the prompt's answer in v1.
      return v2 ? Effect.andThen(meter.flush, shown) : Effect.andThen(shown, meter.flush)
    },
    muted: (reload) =>
      Effect.suspend(() => {
        held = []
        return Effect.tapCause(reload, () => unmute)
      }),
    duringPrompt: (handler) =>
      Effect.suspend(() => {
        spacing?.reset()
        return asks.duringPrompt(handler)
      }),
    isMuted: () => held !== undefined,
    hasShownText: () => hasShownText,
    hasRunTools: () => hasRunTools,
    takeMeta: (turnId) => {
      const meta = metas.get(turnId)
      metas.delete(turnId)
      return meta
    },
  }
})
