/** A session that the client has open, for as long as its scope. */
import type { Sessions, Turn, Turns } from "@acp-lifetime/core"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type * as Scope from "effect/Scope"
import { Catalog } from "./catalog.ts"
import { editorOf } from "../editors/editors.ts"
import type { AgentError } from "../connection/errors.ts"
import { Presenter } from "./presenter.ts"
import type { SessionProtocol } from "./sessionProtocol.ts"
import type { Peer, Services, View } from "../connection/services.ts"
import { makeResendFilter, type ResendFilter } from "../editors/typedText.ts"

/** What a protocol version needs in order to serve one session. */
export interface SessionParts {
  readonly services: Services
  readonly peer: Peer
  readonly attachment: Sessions.Attachment
  /**
   * Gives the session that is being opened. Do not call this before the first update is shown, because the session does
   * not exist yet.
   */
  readonly session: () => OpenSession
  /** True if the session was just made, and so has no history. */
  readonly isNew: boolean
}

/** Starts a version's part of a session. */
export type OpenProtocol = (parts: SessionParts) => Effect.Effect<SessionProtocol, never, Scope.Scope>

/** How a session is opened. */
export interface OpenOptions {
  readonly history: boolean
  readonly isNew: boolean
  readonly onDeleted: () => void
  readonly openProtocol: OpenProtocol
}

/** All that a connection holds of one session. */
export interface OpenSession {
  readonly scope: Scope.Scope
  readonly attachment: Sessions.Attachment
  readonly presenter: Presenter
  readonly catalog: Catalog
  /** The handlers that have a prompt to answer. */
  readonly prompts: Set<Fiber.Fiber<unknown, unknown>>
  /** Takes the cancelled messages that the editor has sent again out of a prompt. */
  readonly withoutResent: ResendFilter
  readonly stop: Turns.Session["stop"]
  /** Completed by the next `stop`. It tells a handler that a stop came while it waited. */
  readonly nextStop: () => Deferred.Deferred<void>
  /** Answers this client's open prompts as cancelled, and lets their turns go on. */
  readonly abandonPrompts: () => void
  /** Completed by `abandonPrompts`. */
  readonly abandoned: Deferred.Deferred<void>
  /** Waits for whatever the client must be sent before the answer to a close, other than the answers to its prompts. */
  readonly beforeClose: Effect.Effect<void>
  /** Shows the `Replayed` with which the session was opened. Run it once. */
  readonly showPast: Effect.Effect<void>
  /** Lets live updates, requests and the command list go out. Call it once the client has its answer. */
  readonly goLive: () => void
}

/** Attaches to a session. The client is shown nothing until `showPast` and `goLive`. */
export const open = Effect.fnUntraced(function* (
  services: Services,
  peer: Peer,
  sessionId: string,
  options: OpenOptions,
): Effect.fn.Return<OpenSession, AgentError, Scope.Scope> {
  // An update is handled in one of three phases. The first update, `Replayed`, arrives during `attach` and is kept for
  // `showPast`, because the caller has yet to check the session's directory. Later updates wait for `goLive`. After
  // `goLive`, each update is shown as it arrives.
  let past: Turn.Update | undefined
  const live = yield* Deferred.make<boolean>()
  const keepFirst = (update: Turn.Update): Effect.Effect<void> =>
    Effect.sync(() => {
      past = update
      onUpdate = waitUntilLive
    })
  const waitUntilLive = (update: Turn.Update): Effect.Effect<void> =>
    Effect.flatMap(Deferred.await(live), (isLive) => (isLive ? showLive(update) : Effect.void))
  let onUpdate = keepFirst
  const attachment = yield* services.attach(sessionId, {
    history: options.history,
    onUpdate: (update) => onUpdate(update),
  })
  yield* Effect.addFinalizer(() => Deferred.succeed(live, false))

  const scope = yield* Effect.scope
  const view: View = {
    scope,
    ready: Effect.flatMap(Deferred.await(live), (isLive) => (isLive ? Effect.void : Effect.never)),
    fork: (work) => Fiber.runIn(services.runFork(scope.state._tag === "Closed" ? Effect.void : work), scope),
    sendUpdate: (update) => presenter.sendUpdate(update),
  }
  const { isNew } = options
  const display: SessionProtocol = yield* options.openProtocol({
    services,
    peer,
    attachment,
    session: () => session,
    isNew,
  })
  const presenter: Presenter = new Presenter(services, peer, attachment, view, display)
  const catalog = new Catalog(services, peer, attachment, view)
  const abandoned = yield* Deferred.make<void>()
  let nextStop = Deferred.makeUnsafe<void>()

  const showLive = (update: Turn.Update): Effect.Effect<void> => {
    if (update._tag === "Relayed") services.source.onRelayed(update)
    else if (update._tag === "CatalogChanged") catalog.changed("commands", "options")
    else if (update._tag === "OptionsChanged" && update.sessionId === sessionId) catalog.changed("options")
    else if (update._tag === "SessionDeleted" && update.sessionId === sessionId) options.onDeleted()
    return display.show(update)
  }

  const session: OpenSession = {
    scope,
    attachment,
    presenter,
    catalog,
    prompts: new Set(),
    withoutResent: makeResendFilter(editorOf(peer.clientInfo())),
    stop: (intent) =>
      Effect.suspend(() => {
        Deferred.doneUnsafe(nextStop, Effect.void)
        nextStop = Deferred.makeUnsafe()
        return attachment.stop(intent)
      }),
    nextStop: () => nextStop,
    abandonPrompts: () => void Deferred.doneUnsafe(abandoned, Effect.void),
    abandoned,
    beforeClose: display.beforeClose,
    showPast: Effect.suspend(() => {
      const update = past
      past = undefined
      return update ? display.show(update) : Effect.void
    }),
    goLive: () => {
      onUpdate = showLive
      catalog.changed("host")
      Deferred.doneUnsafe(live, Effect.succeed(true))
    },
  }
  return session
})
