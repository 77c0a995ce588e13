/** What a driver of the contract suite implements. `BackendContract` exports these types. */
import type * as Effect from "effect/Effect"

/** What the model does in one step. */
export type Reply =
  /** Streams `text`. With `hold`, it then waits for that Effect, or until it is interrupted, before it finishes. */
  | { readonly _tag: "Text"; readonly text: string; readonly hold?: Effect.Effect<void> | undefined }
  /** Calls a tool that needs one permission, and succeeds if it gets it. */
  | { readonly _tag: "Permission" }
  /** Calls a tool that asks a question of one `string` field, to which `yes` is a valid answer. */
  | { readonly _tag: "Question" }
  /** Fails in a way that the backend does not retry. */
  | { readonly _tag: "Failure" }

/** The replies that a driver has prepared for one test. */
export interface Script {
  /** The suite puts this in each message that it sends, so that a shared model can tell which script is meant. */
  readonly marker: string
  /** One string for each model call so far, with the text of the whole conversation that it was sent. */
  readonly requests: Effect.Effect<ReadonlyArray<string>>
}

/** How the suite controls the model behind the backend under test. */
export interface Driver {
  /** Where sessions are created. */
  readonly directory: string
  /** Prepares the model's replies, one for each step. A test calls it once. */
  readonly script: (replies: ReadonlyArray<Reply>) => Effect.Effect<Script>
  /** For `commands`: the name of a command that prompts the model once with its arguments. */
  readonly command?: string | undefined
}

/** The first three are kinds of `Reply`. The others are optional services. */
export type Ability =
  | "permissions"
  | "questions"
  | "failures"
  | "history"
  | "sessions"
  | "commands"
  | "options"
  | "usage"
  | "workspace"
  | "tools"
