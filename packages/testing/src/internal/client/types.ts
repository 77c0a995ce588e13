/** A connection and its messages. `TestClient` exports these types. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import type * as Effect from "effect/Effect"
import type { RpcError } from "./rpcError.ts"

/** A JSON-RPC request, notification or response. */
export interface Message {
  readonly id?: Acp.RequestId | undefined
  readonly method?: string | undefined
  readonly params?: unknown
  readonly result?: unknown
  readonly error?: { readonly code: number; readonly message: string; readonly data?: unknown } | undefined
}

/** A message, and the side that sent it. */
export interface Frame extends Message {
  readonly from: "agent" | "client"
}

/** Follows the messages of both directions, and says which rule the agent has broken. */
export interface Rules {
  readonly sent: (message: Message) => void
  readonly received: (message: Message) => string | undefined
  /** What is wrong if the agent does nothing more. */
  readonly unfinished: () => string | undefined
}

/** A request that the agent has received. */
export interface Call<A> {
  readonly id: number
  readonly response: Effect.Effect<A, RpcError>
  readonly answered: () => boolean
  /** Sends `$/cancel_request`. */
  readonly cancel: Effect.Effect<void>
}

/** A request from the agent, for a permission or an answer. It stays open until the test answers it. */
export interface Ask {
  readonly method: string
  readonly params: unknown
  readonly state: () => "open" | "answered" | "withdrawn"
  readonly respond: (result: unknown) => Effect.Effect<void>
  readonly fail: (error: NonNullable<Message["error"]>) => Effect.Effect<void>
  /** Answers a permission request with its option of this kind. */
  readonly choose: (kind: Acp.PermissionOptionKind) => Effect.Effect<void>
}

/** Whatever sends a message returns once the agent has begun to handle it, so the clock can be moved next. */
export interface Connection {
  /** The frames of both directions so far, in the order in which the client wrote and read them. */
  readonly frames: ReadonlyArray<Frame>
  /** Sends a request, without waiting for its answer. */
  readonly start: <A = unknown>(method: string, params?: unknown) => Effect.Effect<Call<A>>
  /** `start`, then the response. */
  readonly request: <A = unknown>(method: string, params?: unknown) => Effect.Effect<A, RpcError>
  readonly notify: (method: string, params?: unknown) => Effect.Effect<void>
  /** The agent's first frame that matches, past or future. */
  readonly waitFor: (matches: (frame: Frame) => unknown) => Effect.Effect<Frame>
  /** Waits for the agent's `count`th request, counted from 1. */
  readonly asked: (count?: number) => Effect.Effect<Ask>
  /** Stops reading, so that the agent's next write blocks. Sending still works. */
  readonly pause: Effect.Effect<void>
  readonly resume: Effect.Effect<void>
  /** Lets the agent run until it has gone quiet, without moving the clock: for checking that something has not come. */
  readonly settle: Effect.Effect<void>
  /** Reads on, and dies if a rule was broken or if, while connected, a request or tool call is left open. */
  readonly verify: Effect.Effect<void>
  /** Closes the connection, as an editor that quits does, and settles. */
  readonly disconnect: Effect.Effect<void>
  /** Waits until the agent has stopped serving. A stop that it must see through may need the clock first. */
  readonly closed: Effect.Effect<void>
}
