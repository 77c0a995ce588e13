/**
 * All that differs between the versions of ACP. `v1/` and `v2/` each implement `Protocol`, and a connection is given
 * one of the two. The rest of the agent works through this interface, and never asks which version it has.
 */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import type { OpenProtocol } from "../session/openSession.ts"
import type { AppOptions } from "./operations.ts"
import type { Connection } from "./services.ts"

/** One version of ACP, for one connection. */
export interface Protocol {
  readonly version: 1 | 2
  /** Makes the SDK app, which has a handler for each method of this version. */
  readonly app: (parts: AppOptions) => { readonly connect: (stream: Acp.Stream) => Connection }
  /** Runs each time that the client opens a session. The scope lasts until the client closes that session. */
  readonly openSession: OpenProtocol
}
