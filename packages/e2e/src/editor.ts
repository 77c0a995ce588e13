/** The editor's side of ACP: typed shorthands over a raw connection. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { type Call, Connection, type Frame, type Handler, RpcError } from "./connection.ts"
import type { InProcess, Launch } from "./process.ts"

export type UpdateKind = Acp.SessionUpdate["sessionUpdate"]
export type Update<K extends UpdateKind = UpdateKind> = Extract<Acp.SessionUpdate, { sessionUpdate: K }>
export type PermissionHandler = Handler<Acp.RequestPermissionRequest, Acp.RequestPermissionResponse>
export type ElicitationHandler = Handler<Acp.CreateElicitationRequest, Acp.CreateElicitationResponse>

/** The update that a frame carries for a session, if it is one. */
export function updateOf(frame: Frame, sessionId: string): Acp.SessionUpdate | undefined {
  if (frame.from !== "agent" || frame.method !== "session/update") return undefined
  const params = frame.params as Acp.SessionNotification
  return params.sessionId === sessionId ? params.update : undefined
}

/** Answers a permission request with its option of this kind. */
export function choose(kind: Acp.PermissionOptionKind): PermissionHandler {
  return ({ options }) => {
    const option = options.find((option) => option.kind === kind)
    if (!option) throw new Error(`The request has no ${kind} option`)
    return { outcome: { outcome: "selected", optionId: option.optionId } }
  }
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
    const prompt = typeof content === "string" ? [{ type: "text", text: content }] : content
    return this.request("session/prompt", { sessionId, prompt })
  }

  cancel(sessionId: string): void {
    this.notify("session/cancel", { sessionId })
  }

  /** A session's updates so far, optionally of one kind. */
  updates<K extends UpdateKind = UpdateKind>(sessionId: string, kind?: K): Array<Update<K>> {
    return this.frames
      .map((frame) => updateOf(frame, sessionId))
      .filter((update): update is Update<K> => update !== undefined && (!kind || update.sessionUpdate === kind))
  }

  /** A session's streamed text so far. */
  text(
    sessionId: string,
    kind: Extract<UpdateKind, `${string}_${"message" | "thought"}_chunk`> = "agent_message_chunk",
  ) {
    return this.updates(sessionId, kind)
      .map(({ content }) => (content.type === "text" ? content.text : ""))
      .join("")
  }

  /** The session's first update of this kind, past or future, that satisfies the predicate. */
  async waitForUpdate<K extends UpdateKind>(
    sessionId: string,
    kind: K,
    predicate: (update: Update<K>) => unknown = () => true,
  ): Promise<Update<K>> {
    const frame = await this.waitFor((frame) => {
      const update = updateOf(frame, sessionId)
      return update?.sessionUpdate === kind && predicate(update as Update<K>)
    })
    return updateOf(frame, sessionId) as Update<K>
  }

  /** Waits until the agent's text holds this string, however it was split into chunks. */
  async waitForText(sessionId: string, text: string): Promise<void> {
    let seen = ""
    await this.waitForUpdate(sessionId, "agent_message_chunk", ({ content }) =>
      (seen += content.type === "text" ? content.text : "").includes(text),
    )
  }
}
