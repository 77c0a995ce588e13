/** One session that a v2 client has open. Each update of the runtime passes through here on its way to the presenter. */
import type { Backend, Journal, Turn } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import type { SessionParts } from "../session/openSession.ts"
import type { Action, SessionProtocol } from "../session/sessionProtocol.ts"
import type { Input } from "../translation/types.ts"
import * as Deliveries from "./incomingMessages.ts"
import { EncoderV2 } from "./encoder.ts"
import * as Inserted from "./inserted.ts"
import * as Prompts from "./prompts.ts"
import * as Shells from "./shells.ts"

/** The optional services that only v2 uses. */
export interface Abilities {
  readonly background: Backend.BackendBackground["Service"] | undefined
  readonly journal: Journal.Journal["Service"] | undefined
}

/** A session as v2's methods use it. */
export interface SessionV2 extends SessionProtocol, Pick<Prompts.Prompts, "prompt"> {
  readonly info: Backend.SessionInfo
  /** Whether this is the id of one of the session's subagents, at any depth. */
  readonly hasSubagent: (sessionId: string) => boolean
  readonly stopSubagent: (sessionId: string) => Effect.Effect<void>
  readonly stopShell: Shells.Shells["stop"]
  /** Sends the title and the state, as a resume without a replay must. */
  readonly showPresent: Effect.Effect<void>
}

/** Lasts as long as the scope. */
export const make = Effect.fnUntraced(function* (
  { services, peer, attachment, session, isNew }: SessionParts,
  { background, journal }: Abilities,
): Effect.fn.Return<SessionV2, never, Scope.Scope> {
  const { backend, call } = services
  const { info } = attachment
  const present = (input: Turn.Update | Input): Effect.Effect<void> => session().presenter.show(input)
  /** The encoder of the presenter's current fold. */
  let encoder: EncoderV2
  const perform = (actions: () => ReadonlyArray<Action>): Effect.Effect<void> => session().presenter.perform(actions)
  /** The echoes that are made here, which the attachment does not know as its own. */
  const ownEchoes = new WeakSet<Turn.UpdateOf<"Prompted">>()
  const shells = yield* Shells.make(services, background, info, {
    printed: (shell, text) => present({ _tag: "ShellPrinted", shell, text }),
    exited: (shell, exitCode) => perform(() => encoder.shellExited(shell, exitCode)),
  })
  const inserted = Inserted.make(services, journal, info.id, isNew)
  const deliveries = Deliveries.make(services, attachment, inserted)
  const { prompt, localCommands } = Prompts.make({
    services,
    peer,
    session,
    inserted,
    deliveries,
    echo: (prompted) => {
      ownEchoes.add(prompted)
      return present(prompted)
    },
    showLocalCommands: (count, outcome) => perform(() => encoder.localCommandsChanged(count, outcome)),
  })
  const subagents = new Set<string>()
  /** Open while the client knows of no running turn. */
  const noTurnShown = yield* Latch.make(true)
  let isFirstReplay = true
  let latestEcho: Turn.UpdateOf<"Prompted"> | undefined

  /** The runtime knows only the title that the session had when the runtime started, so the backend is asked. */
  const readTitle = call(Effect.suspend(() => backend.snapshot(info.id, { after: Infinity }))).pipe(
    Effect.match({ onSuccess: (snapshot) => snapshot.session.title, onFailure: () => undefined }),
  )

  const showReplay = Effect.fnUntraced(function* (replayed: Turn.UpdateOf<"Replayed">) {
    const isJustMade = isNew && isFirstReplay
    // A consumer that has fallen far behind gets a replay that its client did not ask for.
    const isRequested = isFirstReplay ? replayed.history : session().presenter.isMuted()
    const hasTurn = (yield* attachment.state)._tag !== "Idle"
    isFirstReplay = false
    yield* hasTurn ? noTurnShown.close : noTurnShown.open
    yield* shells.forgetAll
    const [running, title] = isJustMade
      ? [[], undefined]
      : yield* Effect.all([shells.list, readTitle], { concurrency: 2 })
    for (const update of replayed.updates) if (update._tag === "ChildStarted") subagents.add(update.childId)
    for (const { id } of running.flatMap((shell) => shell.subagents ?? [])) subagents.add(id)
    yield* present(replayed)
    const facts = { isRequested, isNew: isJustMade, title, hasTurn, shells: running }
    yield* perform(() => encoder.endReplay({ ...facts, localCommands: localCommands() }))
  })

  const showOne = (update: Turn.Update): Effect.Effect<unknown> => {
    switch (update._tag) {
      case "Replayed":
        return showReplay(update)
      case "TurnStarted":
        return Effect.andThen(noTurnShown.close, present(update))
      case "TurnEnded":
        // The shells and the usage are brought up to date before the `idle` that ends the turn for the client.
        return shells.refresh.pipe(
          Effect.andThen(session().presenter.usageSent),
          Effect.andThen(present(update)),
          Effect.andThen(noTurnShown.open),
        )
      case "ChildStarted":
        subagents.add(update.childId)
        return present(update)
      case "SessionDeleted":
        return Effect.andThen(
          update.sessionId === info.id ? Inserted.erase(journal, info.id) : Effect.void,
          present(update),
        )
      default:
        return present(update)
    }
  }

  const showAndNote = (update: Turn.Update): Effect.Effect<void> =>
    Effect.map(showOne(update), () => {
      inserted.note(update)
      deliveries.note(update)
    })

  /** The client's own messages are echoed on delivery, in place of the `Prompted` that usually follows at once. */
  const show = (update: Turn.Update): Effect.Effect<void> => {
    if (update._tag === "TextDelta") return present(update)
    if (update._tag === "Prompted" && latestEcho && update.inputId === latestEcho.inputId) return Effect.void
    if (update._tag !== "InputDelivered") return showAndNote(update)
    latestEcho = deliveries.echoOf(update.inputId)
    if (!latestEcho) return present(update)
    ownEchoes.add(latestEcho)
    return Effect.andThen(present(update), showAndNote(latestEcho))
  }

  return {
    info,
    prompt,
    describeClient: () => ({
      protocolVersion: 2,
      traits: {
        foldId: crypto.randomUUID().slice(0, 8),
        needsEchoes: true,
        seesTurnEnds: true,
        hasTerminals: true,
        showsReasons: true,
        readsCallHints: true,
      },
    }),
    makeEncoder: (setup, preview) =>
      (encoder = new EncoderV2({
        setup,
        preview,
        followShell: background && shells.follow,
        isOwnPrompt: (prompted) => ownEchoes.has(prompted) || attachment.isOwn(prompted),
      })),
    show,
    // A close that lets the work continue does not wait for the turn to end.
    beforeClose: Effect.flatMap(attachment.state, ({ _tag }) => (_tag === "Idle" ? noTurnShown.await : Effect.void)),
    hasSubagent: (sessionId) => subagents.has(sessionId),
    stopSubagent: (sessionId) =>
      background
        ? Effect.catch(call(background.stopSubagent(info, sessionId)), ({ message }) =>
            present({ _tag: "Remark", sessionId: info.id, text: `The subagent could not be stopped. ${message}` }),
          )
        : Effect.void,
    stopShell: shells.stop,
    showPresent: Effect.flatMap(readTitle, (title) => perform(() => encoder.repeatPresent(title))),
  }
})
