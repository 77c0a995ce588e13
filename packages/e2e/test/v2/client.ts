/** The SDK's own v2 client, with every frame on its way checked by the rules of `TestClientV2`. */
import * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import { Checker, type Message } from "../../../testing/test/v2Rules.ts"
import { type Launch, Log, spawnLines, violation } from "../../src/index.ts"

export type Client = Awaited<ReturnType<typeof connectV2>>

export interface Options {
  readonly cwd: string
  /** Others may stop the work, or keep it going after this client's close. */
  readonly shared?: boolean
  /** A permission request is allowed when this resolves, which by default is at once. */
  readonly beforeAllowing?: () => Promise<unknown>
}

/** Initializes on the stream. A broken rule fails every wait, and `verify`. */
export async function connectV2(stream: V2.Stream, { cwd, shared = false, beforeAllowing }: Options) {
  const checker = new Checker(shared)
  const methods = new Map<unknown, string>()
  const faults: Array<string> = []
  /** What the SDK has passed on. It drops an update that it finds invalid, so `verify` counts them. */
  const updates = new Log<V2.UpdateSessionNotification>()
  let updatesSent = 0

  const check = (message: Message): void => {
    if (message.method === "session/update") updatesSent++
    const fault = violation(message, methods.get(message.id), 2) ?? checker.received(message)
    if (fault === undefined) return
    faults.push(`${fault}: ${JSON.stringify(message).slice(0, 2000)}`)
    updates.end(new Error(faults[0]))
  }
  const writer = stream.writable.getWriter()
  const checked: V2.Stream = {
    readable: stream.readable.pipeThrough(
      new TransformStream({
        transform(message, controller) {
          check(message as Message)
          controller.enqueue(message)
        },
      }),
    ),
    writable: new WritableStream({
      write(sent) {
        const message = sent as Message
        if (message.method !== undefined && message.id !== undefined) methods.set(message.id, message.method)
        checker.sent(message)
        return writer.write(sent)
      },
    }),
  }
  const connection = V2.client()
    .onNotification("session/update", ({ params }) => updates.push(params))
    .onRequest("session/request_permission", async ({ params }) => {
      await beforeAllowing?.()
      const { optionId } = params.options.find(({ kind }) => kind === "allow_once")!
      return { outcome: { outcome: "selected", optionId } }
    })
    .connect(checked)
  void connection.closed.then(() => updates.end(new Error("The connection has closed.")))
  const { agent } = connection
  await agent.request("initialize", { protocolVersion: 2, info: { name: "test", version: "1" } })

  const view = (sessionId: string) => checker.views.get(sessionId)
  const of = (sessionId: string) => updates.entries.flatMap((each) => (each.sessionId === sessionId ? each.update : []))
  const until = (condition: () => unknown) => updates.waitFor(condition, Math.max(0, updates.entries.length - 1))
  const states = (sessionId: string): Array<string> =>
    of(sessionId).flatMap((update) =>
      update.sessionUpdate === "state_update" ? (Object(update).stopReason ?? update.state) : [],
    )
  const prompt = async (sessionId: string, text: string, key?: string): Promise<string> => {
    const params = { sessionId, prompt: [{ type: "text" as const, text }], idempotencyKey: key ?? null }
    return (await agent.request("session/prompt", params)).messageId
  }
  /** The first `idle` after the echo of this message. */
  async function idleAfter(sessionId: string, messageId: string): Promise<V2.IdleStateUpdate> {
    const echo = await updates.waitFor(
      (each) => each.sessionId === sessionId && Object(each.update).messageId === messageId,
    )
    const isIdle = (each: V2.UpdateSessionNotification) =>
      each.sessionId === sessionId && Object(each.update).state === "idle"
    return (await updates.waitFor(isIdle, updates.entries.indexOf(echo))).update as V2.IdleStateUpdate
  }

  return {
    agent,
    view,
    until,
    states,
    prompt,
    idleAfter,
    updates: of,
    close: () => connection.close(),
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
    async verify(): Promise<void> {
      await until(() => updates.entries.length === updatesSent).catch(() => {})
      if (updates.entries.length !== updatesSent) faults.push("The SDK's client has dropped an update.")
      if (faults.length > 0) throw new Error(faults.join("\n"))
    },
  }
}

/** Starts an agent, and connects to its standard input and output. */
export async function launchV2(launch: Launch, options: Omit<Options, "cwd"> = {}) {
  const { readable, writable } = new TransformStream<V2.AnyMessage, V2.AnyMessage>()
  const incoming = writable.getWriter()
  const process = spawnLines(launch, (line) => void incoming.write(JSON.parse(line)).catch(() => {}))
  void process.exited.then(() => incoming.close()).catch(() => {})
  const outgoing = new WritableStream<V2.AnyMessage>({ write: (message) => process.writeLine(JSON.stringify(message)) })
  const client = await connectV2({ readable, writable: outgoing }, { cwd: launch.cwd, ...options })
  return {
    ...client,
    process,
    async [Symbol.asyncDispose](): Promise<void> {
      process.closeStdin()
      await process.reap()
      await client.verify()
    },
  }
}
