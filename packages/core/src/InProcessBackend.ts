/**
 * A backend for your own agent. You supply one step, which is one call of the model and its tools. The backend adds
 * the inbox, cycles, steering, interruption, fork, rollback and stored history.
 *
 * @example
 * ```ts
 * import { InProcessBackend } from "acp-lifetime"
 *
 * const backend = InProcessBackend.layer({
 *   step: ({ history, text }) => text(`I have read ${history.length} messages.`),
 * })
 * ```
 */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { KeyValueStore } from "effect/persistence/KeyValueStore"
import * as Scope from "effect/Scope"
import { Backend, type BackendError, BackendHistory, BackendSessions, type SessionInfo } from "./Backend.ts"
import type * as Content from "./Content.ts"
import { make } from "./internal/in-process/backend.ts"
import { StepFailed } from "./internal/in-process/failure.ts"
import * as Store from "./internal/in-process/store.ts"
import type { CatalogChanged, Field, Of, Origin, TypedCommand, SessionEvent, Usage } from "./SessionEvent.ts"

export { StepFailed }

type Fields = Readonly<Record<string, unknown>>

/** `error` is set if the call failed or was interrupted. */
export type ToolResult = Pick<Of<"ToolEnded">, "content" | "metadata" | "error">

export type Part =
  | { readonly _tag: "Text" | "Thought"; readonly text: string }
  | {
      readonly _tag: "Tool"
      readonly callId: string
      readonly name: string
      readonly input: Fields
      readonly result: ToolResult
    }

/** A delivered input, or all that one step produced. Every tool call in it has a result. */
export type Message =
  | { readonly _tag: "Input"; readonly origin: Origin; readonly content: ReadonlyArray<Content.Content> }
  | { readonly _tag: "Reply"; readonly parts: ReadonlyArray<Part>; readonly memo?: unknown }

/**
 * Waits for the user. If the user declines, the cycle ends and the step is interrupted. A rule that denies, or a
 * dismissal with a message, fails instead, so that inside a tool the model is told and carries on.
 */
export interface Asker {
  readonly permission: (request: {
    readonly action: string
    readonly resources?: ReadonlyArray<string> | undefined
    readonly metadata?: Fields | undefined
  }) => Effect.Effect<void, StepFailed>
  readonly question: (request: {
    readonly title: string
    readonly fields: ReadonlyArray<Field>
  }) => Effect.Effect<Fields, StepFailed>
}

export interface ToolContext extends Asker {
  readonly progress: (metadata: Fields) => Effect.Effect<void>
}

type Unaddressed<Event> = Event extends unknown ? Omit<Event, "sessionId"> : never

/** An event that a step may report as it is. */
export type Notice = Unaddressed<
  Of<"TitleChanged" | "RetryScheduled" | "CompactionStarted" | "CompactionDelta" | "CompactionEnded">
>

export interface StepContext extends Asker {
  readonly session: SessionInfo
  /** Oldest first. The array grows after the step, so copy it if you keep it. */
  readonly history: ReadonlyArray<Message>
  /** Streams a piece of the reply. */
  readonly text: (delta: string) => Effect.Effect<void>
  readonly thought: (delta: string) => Effect.Effect<void>
  /** Shows a tool call while `run` carries it out. A failure of `run` becomes the call's `error`. */
  readonly tool: <R = never>(
    call: { readonly name: string; readonly input?: Fields | undefined; readonly callId?: string | undefined },
    run: (context: ToolContext) => Effect.Effect<string | ToolResult, unknown, R>,
  ) => Effect.Effect<ToolResult, never, R>
  /** The tokens that this step spent. */
  readonly usage: (usage: Usage) => Effect.Effect<void>
  /** Keeps a JSON value with this step's reply, such as a provider's signatures. Clients never see it. */
  readonly memo: (value: unknown) => Effect.Effect<void>
  readonly report: (notice: Notice) => Effect.Effect<void>
  /** Starts work that outlives the cycle. Its result wakes the session, as an input from `background`. */
  readonly background: <R = never>(work: Effect.Effect<Content.Input, unknown, R>) => Effect.Effect<void, never, R>
}

/**
 * Returns `"continue"` if the model needs another step, as after a tool call. A stop interrupts it, and a failure
 * fails the cycle. Its scope closes when it ends.
 */
export type Step<R = never> = (context: StepContext) => Effect.Effect<"continue" | void, unknown, R | Scope.Scope>

/** What the host can do to a session from outside a step. */
export class InProcessBackend extends Context.Service<
  InProcessBackend,
  {
    /** Adds an input, `synthetic` by default, and returns its id. With `wake: false` it waits for the next cycle. */
    readonly post: (
      sessionId: string,
      content: Content.Input,
      options?: {
        readonly origin?: Origin | undefined
        readonly wake?: boolean | undefined
        /** The turn and the command that send the input. Both are stored, and reported in its `InputAdmitted`. */
        readonly turnId?: string | undefined
        readonly command?: TypedCommand | undefined
      },
    ) => Effect.Effect<string, BackendError>
    /** As `StepContext.background`. */
    readonly background: <R = never>(
      sessionId: string,
      work: Effect.Effect<Content.Input, unknown, R>,
    ) => Effect.Effect<void, BackendError, R>
    /** Adds an event to the stream, such as `OptionsChanged`. It is not stored, and changes no session. */
    readonly publish: (event: SessionEvent | CatalogChanged) => Effect.Effect<void>
  }
>()("acp-lifetime/InProcessBackend") {}

export interface Options<R = never> {
  readonly step: Step<R>
}

export type Services = Backend | BackendHistory | BackendSessions | InProcessBackend

const build = Effect.fnUntraced(function* <R>({ step }: Options<R>, store: Store.Store) {
  const context = Context.omit(Scope.Scope)(yield* Effect.context<Exclude<R, Scope.Scope>>())
  const provided = ((input) => Effect.provideContext(step(input), context)) as Step
  const { backend, history, list, host } = yield* make(provided, store)
  return Context.make(Backend, backend).pipe(
    Context.add(BackendHistory, history),
    Context.add(BackendSessions, { list }),
    Context.add(InProcessBackend, host),
  )
})

/** Keeps history in memory. */
export const layer = <R = never>(options: Options<R>): Layer.Layer<Services, never, Exclude<R, Scope.Scope>> =>
  Layer.effectContext(build(options, Store.none))

/** Also keeps history in the `KeyValueStore`. A cycle is stored before its end is reported. */
export const layerDurable = <R = never>(
  options: Options<R>,
): Layer.Layer<Services, never, Exclude<R, Scope.Scope> | KeyValueStore> =>
  Layer.effectContext(KeyValueStore.use((store) => build(options, Store.make(store))))
