/** What a step and its host work with. `InProcessBackend` exports these types. */
import type * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { BackendError, SessionInfo } from "@acp-lifetime/core/Backend"
import type * as Content from "@acp-lifetime/core/Content"
import type {
  CatalogChanged,
  Field,
  Of,
  Origin,
  TypedCommand,
  SessionEvent,
  Usage,
} from "@acp-lifetime/core/SessionEvent"
import type { StepFailed } from "../engine/failure.ts"

type Fields = Readonly<Record<string, unknown>>

type Unaddressed<Event> = Event extends unknown ? Omit<Event, "sessionId"> : never

/** `error` is set if the call failed or was interrupted. */
export type ToolResult = Pick<Of<"ToolEnded">, "content" | "metadata" | "error">

/** One piece of a reply: a text, a thought, or a tool call with its result. */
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
    /** The session's level of `allow` lets the actions `read` and `edit` through by these names. */
    readonly action: string
    readonly resources?: ReadonlyArray<string> | undefined
    readonly metadata?: Fields | undefined
  }) => Effect.Effect<void, StepFailed>
  readonly question: (request: {
    readonly title: string
    readonly fields: ReadonlyArray<Field>
  }) => Effect.Effect<Fields, StepFailed>
}

/** What the code of a tool can do while it runs. */
export interface ToolContext extends Asker {
  readonly progress: (metadata: Fields) => Effect.Effect<void>
}

/** An event that a step may report as it is. */
export type Notice = Unaddressed<
  Of<"TitleChanged" | "RetryScheduled" | "CompactionStarted" | "CompactionDelta" | "CompactionEnded">
>

/** What a step is given: the conversation so far, and the means to add its reply. */
export interface StepContext extends Asker {
  readonly session: SessionInfo
  /** The conversation so far, oldest first. The array grows after the step, so copy it if you keep it. */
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

/** The members of the `InProcessBackend` service. */
export interface Host {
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
