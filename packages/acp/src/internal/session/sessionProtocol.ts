/** What each version of ACP does for one open session. `connection/protocol.ts` has the rest of a version. */
import type { Turn } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import type * as Effect from "effect/Effect"
import type { Ask, Input, Output, Phase, Setup, Update } from "../translation/types.ts"

/** One version of ACP, for one open session. */
export interface SessionProtocol {
  /** Passes an update of the session's runtime to the presenter, with whatever this version does before and after. */
  readonly show: (update: Turn.Update) => Effect.Effect<void>
  /** Waits for whatever the client must be sent before the answer to a close, other than the answers to its prompts. */
  readonly beforeClose: Effect.Effect<void>
  /** What a new fold of the translation is told of the client. */
  readonly describeClient: () => Pick<Setup, "protocolVersion" | "traits">
  /** Makes the encoder for a new fold. `preview` gives the fold's outputs for an input, and does not advance the fold. */
  readonly makeEncoder: (setup: Setup, preview: (input: Input) => ReadonlyArray<Output>) => Encoder
}

/** Writes the translation's outputs in the forms of one version. It runs after every decorator of the translation. */
export interface Encoder {
  /** Gives the actions for the outputs that one input has led to. */
  readonly encode: (outputs: ReadonlyArray<Output>, input: Input, phase: Phase) => ReadonlyArray<Action>
  /** Gives the frames for an update that comes from no input: the commands, the options or the usage. */
  readonly encodeUpdate: (update: Update) => ReadonlyArray<Frame>
}

/** A `session/update` in the form of the client's version. */
export interface Frame {
  readonly _tag: "Update"
  readonly sessionId: string
  readonly update: object
}

/** What the presenter performs: an output of the translation after encoding, or work that the version itself starts. */
export type Action =
  | Frame
  | ({ readonly _tag: "AskPermission" } & Ask<object, Acp.RequestPermissionResponse>)
  | Exclude<Output, { readonly _tag: "Update" | "AskPermission" }>
  | { readonly _tag: "Run"; readonly work: Effect.Effect<void> }
