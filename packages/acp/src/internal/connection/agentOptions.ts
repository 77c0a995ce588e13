/** What a host gives to `AcpAgent.serve`. `AcpAgent` exports these types. */
import type { Backend, CommandExecutor, Sessions } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import type { AcpTranslation } from "../../AcpTranslation.ts"

/** What the agent says about itself in its answer to `initialize`, and how it handles `session/close`. */
export interface Options {
  /** The agent's name and version, as the client shows them. */
  readonly info?: Acp.Implementation | undefined
  /**
   * The ways to log in. The login itself happens outside ACP, and `authenticate` only checks that the backend then has
   * a model.
   */
  readonly authMethods?: ((client: Acp.ClientCapabilities) => ReadonlyArray<Acp.AuthMethod>) | undefined
  /** Advertised as `agentCapabilities._meta`, for the extensions of a decorated translation. */
  readonly capabilitiesMeta?: Readonly<Record<string, unknown>> | undefined
  /**
   * By default `session/close` stops the session's work, unless another client has the session open. Where work outlives its
   * clients, it also goes on after the close of an editor that sends one whenever it drops a view, as Zed does. With `detach`
   * a close never stops work: the client's prompts are answered `cancelled`, and `Sessions.WhenUnattended` decides about their turns.
   */
  readonly onClose?: "stop" | "detach" | undefined
}

/** The services that `serve` needs. Fork and rollback are served if `History` and `BackendHistory` are there too. */
export type Requirements = Backend.Backend | Sessions.Sessions | CommandExecutor.CommandExecutor | AcpTranslation
