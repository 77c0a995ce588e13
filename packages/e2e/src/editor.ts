/** An editor that speaks ACP v1 to an agent process: typed shorthands over a `Connection`. */
import {
  blocksOf,
  completesText,
  hasUpdate,
  selecting,
  textOf,
  type Update,
  type UpdateKind,
  updateOf,
  updatesOf,
} from "@acp-lifetime/testing/AcpClient"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { type Call, Connection, type Handler, RpcError } from "./connection.ts"
import type { InProcess, Launch } from "./process.ts"

export { type Update, type UpdateKind, updateOf }

export type PermissionHandler = Handler<Acp.RequestPermissionRequest, Acp.RequestPermissionResponse>
export type ElicitationHandler = Handler<Acp.CreateElicitationRequest, Acp.CreateElicitationResponse>

/** Answers a permission request with its option of this kind. */
export function choose(kind: Acp.PermissionOptionKind): PermissionHandler {
  return (params) => selecting(kind, params)
}

/** A user who never answers: the request stays open until the agent withdraws it. */
export const unanswered: Handler<unknown, never> = (_, { signal }) =>
  new Promise<never>((_, reject) => {
    signal.addEventListener("abort", () => reject(new RpcError({ code: -32800, message: "Request cancelled" })))
  })

export class Editor extends Connection {
  /** The directory of new sessions, unless they name another. */
  readonly cwd: string

  /** Spawns the agent. Permission requests and questions stay `unanswered` until a handler is set. */
  constructor(launch: Launch | InProcess) {
    super(launch)
    this.cwd = launch.cwd
    this.onPermission(unanswered)
    this.onElicitation(unanswered)
  }

  onPermission(handler: PermissionHandler): void {
    this.handle("session/request_permission", handler)
  }

  onElicitation(handler: ElicitationHandler): void {
    this.handle("elicitation/create", handler)
  }

  initialize(
    clientCapabilities: Acp.ClientCapabilities = {},
    clientInfo?: Acp.Implementation,
  ): Call<Acp.InitializeResponse> {
    return this.request("initialize", { protocolVersion: 1, clientCapabilities, clientInfo })
  }

  newSession(params: Partial<Acp.NewSessionRequest> = {}): Call<Acp.NewSessionResponse> {
    return this.request("session/new", { cwd: this.cwd, mcpServers: [], ...params })
  }

  loadSession(sessionId: string, params: Partial<Acp.LoadSessionRequest> = {}): Call<Acp.LoadSessionResponse> {
    return this.request("session/load", { sessionId, cwd: this.cwd, mcpServers: [], ...params })
  }

  prompt(sessionId: string, content: string | ReadonlyArray<Acp.ContentBlock>): Call<Acp.PromptResponse> {
    return this.request("session/prompt", { sessionId, prompt: blocksOf(content) })
  }

  cancel(sessionId: string): void {
    this.notify("session/cancel", { sessionId })
  }

  /** A session's updates so far, optionally of one kind. */
  updates<K extends UpdateKind = UpdateKind>(sessionId: string, kind?: K): Array<Update<K>> {
    return updatesOf(this.frames, sessionId, kind)
  }

  /** A session's streamed text so far. */
  text(
    sessionId: string,
    kind: Extract<UpdateKind, `${string}_${"message" | "thought"}_chunk`> = "agent_message_chunk",
  ): string {
    return textOf(this.frames, sessionId, kind)
  }

  /** The session's first update of this kind, past or future, that satisfies the predicate. */
  async waitForUpdate<K extends UpdateKind>(
    sessionId: string,
    kind: K,
    predicate: (update: Update<K>) => unknown = () => true,
  ): Promise<Update<K>> {
    const frame = await this.waitFor(hasUpdate(sessionId, kind, predicate))
    return updateOf(frame, sessionId) as Update<K>
  }

  /** Waits until the agent's text holds this string, however it was split into chunks. */
  async waitForText(sessionId: string, text: string): Promise<void> {
    await this.waitFor(completesText(sessionId, text))
  }
}
