/**
 * Lets the SDK's own v2 client speak to an agent. Its messages pass through a `Connection`, which records them and
 * checks them by the rules of `TestClientV2`.
 */
import { blocksOf, isIdleAfter, selecting, updateOf, updatesOf, V2Rules } from "@acp-lifetime/testing/AcpClient"
import * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import { Connection, type Exit, type InProcess, type Launch, Log, type Message } from "../../src/index.ts"

export type Client = Awaited<ReturnType<typeof launchV2>>

export interface Options {
  /** Others may stop the work, or keep it going after this client's close. */
  readonly shared?: boolean
  /** A permission request is allowed when this resolves, which by default is at once. */
  readonly beforeAllowing?: () => Promise<unknown>
}

/** Passes the agent's frames on to the SDK's client, which also answers the agent's requests. */
class SdkConnection extends Connection {
  readonly incoming = new TransformStream<V2.AnyMessage, V2.AnyMessage>()
  readonly #writer = this.incoming.writable.getWriter()

  protected override record(frame: Message & { from: "agent" | "client" }, bytes: number): void {
    super.record(frame, bytes)
    const { from, ...message } = frame
    if (from === "agent") this.#writer.write(message as V2.AnyMessage).catch(() => {})
  }

  protected override async answer(): Promise<void> {}
}

/** An agent that the test reaches through one of the SDK's streams, such as its WebSocket. */
export const overSdkStream = (stream: V2.Stream, cwd: string): InProcess => ({
  cwd,
  start(onLine) {
    const writer = stream.writable.getWriter()
    const lines = new WritableStream({ write: (message) => onLine(JSON.stringify(message)) })
    const closing = new AbortController()
    const exit = (): Exit => ({ code: 0, signal: null })
    const exited = stream.readable.pipeTo(lines, { signal: closing.signal }).then(exit, exit)
    const writeLine = (line: string) => void writer.write(JSON.parse(line)).catch(() => {})
    const closeStdin = () => closing.abort()
    return { pid: undefined, exited, stderr: () => "", writeLine, closeStdin, signal() {}, reap: () => exited }
  },
})

/** Starts an agent, and initializes. A broken rule fails every wait, and `verify`. */
export async function launchV2(launch: Launch | InProcess, { shared = false, beforeAllowing }: Options = {}) {
  const { cwd } = launch
  const rules = new V2Rules(shared)
  const connection = new SdkConnection(launch, rules)
  const writable = new WritableStream<V2.AnyMessage>({ write: (message) => connection.send(message as Message) })
  /** The updates that the SDK has passed on. The SDK drops an update that it finds invalid, so `verify` counts them. */
  const passedOn = new Log<V2.UpdateSessionNotification>()
  const sdk = V2.client()
    .onNotification("session/update", ({ params }) => passedOn.push(params))
    .onRequest("session/request_permission", async ({ params }) => {
      await beforeAllowing?.()
      return selecting("allow_once", params) as V2.RequestPermissionResponse
    })
    .connect({ readable: connection.incoming.readable, writable })
  // No frame matches this wait, so it fails when the agent exits or breaks a rule.
  connection
    .waitFor(() => false)
    .catch((reason: Error) => setImmediate(() => (passedOn.end(reason), sdk.close(reason))))
  const { agent } = sdk
  await agent.request("initialize", { protocolVersion: 2, info: { name: "test", version: "1" } })

  const view = (sessionId: string) => rules.views.get(sessionId)
  const of = (sessionId: string) => updatesOf<V2.SessionUpdate>(connection.frames, sessionId)
  const until = async (condition: () => unknown) =>
    condition() || connection.waitFor(condition, connection.frames.length)
  const states = (sessionId: string): Array<string> =>
    of(sessionId).flatMap((update) =>
      update.sessionUpdate === "state_update" ? (Object(update).stopReason ?? update.state) : [],
    )
  const prompt = async (sessionId: string, text: string, key?: string): Promise<string> => {
    const params = { sessionId, prompt: blocksOf(text) as Array<V2.ContentBlock>, idempotencyKey: key ?? null }
    return (await agent.request("session/prompt", params)).messageId
  }
  /** The first `idle` after the echo of this message. */
  async function idleAfter(sessionId: string, messageId: string): Promise<V2.IdleStateUpdate> {
    return updateOf<V2.IdleStateUpdate>(await connection.waitFor(isIdleAfter(sessionId, messageId)), sessionId)!
  }
  async function verify(): Promise<void> {
    if (connection.violations.length > 0) throw new Error(connection.violations.join("\n"))
    const sent = connection.frames.filter(({ method }) => method === "session/update").length
    if (sent > 0)
      await passedOn
        .waitFor(() => true, sent - 1)
        .catch(() => {
          throw new Error("The SDK's client has dropped an update.")
        })
  }

  return {
    agent,
    verify,
    process: connection.process,
    view,
    until,
    states,
    prompt,
    idleAfter,
    updates: of,
    newSession: async () => (await agent.request("session/new", { cwd })).sessionId,
    resume: (sessionId: string, how: "replay" | "state only") =>
      agent.request("session/resume", { sessionId, cwd, replayFrom: how === "replay" ? { type: "start" } : null }),
    /** The conversation as the client holds it, with `> ` before the user's messages. */
    chat: (sessionId: string): Array<string> =>
      [...(view(sessionId)?.messages.values() ?? [])].map(({ role, text }) =>
        role === "user" ? `> ${text}` : text.trim(),
      ),
    /** The ids in the session's latest list of background work. */
    listed: (sessionId: string): Array<string> =>
      (Object(view(sessionId)?.state).background ?? []).map(
        (item: { terminalId?: string; sessionId?: string }) => item.terminalId ?? item.sessionId,
      ),
    async [Symbol.asyncDispose](): Promise<void> {
      await connection.close()
      await verify()
    },
  }
}
