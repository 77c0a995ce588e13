/** What the fault tests share: a server behind the proxy, and a short form of what an editor was shown. */
import { join } from "node:path"
import { afterAll, afterEach, beforeAll, expect } from "vitest"
import {
  choose,
  createSandbox,
  Editor,
  Latch,
  ephemeralAgent,
  type Log,
  type OpenCodeServer,
  type PermissionRule,
  type Sandbox,
  type SandboxOptions,
  type ScriptedModel,
  type ServerEvent,
  startModel,
  startServer,
  updateOf,
} from "../../src/index.ts"
import { type FaultProxy, startProxy } from "../../src/proxy.ts"

export const permissions: ReadonlyArray<PermissionRule> = [{ action: "shell", resource: "*", effect: "ask" }]

export interface Rig {
  readonly model: ScriptedModel
  readonly sandbox: Sandbox
  readonly server: OpenCodeServer
  /** The server's events, not through the proxy. */
  readonly events: Log<ServerEvent>
  readonly proxy: FaultProxy
  /** An agent that has joined through the proxy. */
  readonly editor: Editor
  /** A new session of the editor's, which is closed after the test. */
  session(params?: Parameters<Editor["newSession"]>[0]): Promise<string>
  /** Loses the events from the first that matches `from` until the server has sent `until`, then cuts the stream. */
  lose(from: Match, until?: Match): Promise<void>
}

export type Match = (event: ServerEvent) => unknown

/** The user allows every tool, and answers every question with "Red". */
export function agree(editor: Editor): void {
  editor.onPermission(choose("allow_once"))
  editor.onElicitation(() => ({ action: "accept", content: { q0: "Red" } }))
}

export async function connect(sandbox: Sandbox, server?: { readonly url: string }): Promise<Editor> {
  const editor = new Editor(ephemeralAgent(sandbox, server ? { server } : {}))
  await editor.initialize({ elicitation: { form: {} }, session: { compaction: {} } })
  agree(editor)
  return editor
}

/** One rig for the test file. Its fields are set once the tests run. */
export function useRig(prepare?: (sandbox: Sandbox) => Promise<unknown>, options?: Partial<SandboxOptions>): Rig {
  const open: Array<string> = []
  const rig = {
    async session(params) {
      const { sessionId } = await rig.editor.newSession(params)
      open.push(sessionId)
      return sessionId
    },
    async lose(from, until = () => true) {
      const lost = await rig.proxy.silence(from)
      const same = await rig.events.waitFor(({ id }) => id === lost.id)
      await rig.events.waitFor(until, rig.events.entries.lastIndexOf(same))
      rig.proxy.cut()
    },
  } as Rig
  const stack = new AsyncDisposableStack()
  beforeAll(async () => {
    const model = stack.use(await startModel())
    const sandbox = stack.use(await createSandbox({ model, permissions, ...options }))
    await prepare?.(sandbox)
    const server = stack.use(await startServer(sandbox))
    const proxy = stack.use(await startProxy(server))
    const editor = stack.use(await connect(sandbox, proxy))
    Object.assign(rig, { model, sandbox, server, proxy, editor })
    await rig.session()
    Object.assign(rig, { events: await server.events() })
  })
  afterEach(async () => {
    rig.proxy.heal()
    await Promise.allSettled(open.splice(0).map((sessionId) => rig.editor.request("session/close", { sessionId })))
    agree(rig.editor)
  })
  afterAll(() => stack.disposeAsync())
  return rig
}

export const sessionOf = ({ data }: ServerEvent): unknown =>
  data.sessionID ?? (data.form as { sessionID?: string } | undefined)?.sessionID

/** Matches the `nth` event of this type that it is shown, in one session or in any. */
export function nth(count: number, type: string, sessionId?: string): Match {
  let seen = 0
  return (event) => event.type === type && (!sessionId || sessionOf(event) === sessionId) && ++seen === count
}

export const first = (type: string, sessionId?: string): Match => nth(1, type, sessionId)

/** The texts, tool calls and requests that the editor got for a session, in order, however the text was split. */
export function shown(editor: Editor, sessionId: string, from = 0): Array<string> {
  const lines: Array<string> = []
  const tools = new Map<string, unknown>()
  let message: string | undefined
  const add = (line: string, id?: string): void => {
    lines.push(line)
    message = id
  }
  for (const frame of editor.frames.slice(from)) {
    const update = updateOf(frame, sessionId)
    const asks = frame.from === "agent" && frame.id !== undefined && frame.method !== undefined
    if (asks && (frame.params as { sessionId?: string }).sessionId === sessionId) add(frame.method)
    switch (update?.sessionUpdate) {
      case "user_message_chunk":
      case "agent_thought_chunk":
      case "agent_message_chunk": {
        const kind = update.sessionUpdate.replace(/^agent_|_message|_chunk/g, "")
        const id = `${kind} ${update.messageId}`
        const text = update.content.type === "text" ? update.content.text : ""
        add(id === message ? lines.pop() + text : `${kind}: ${text}`, id)
        break
      }
      case "tool_call":
        tools.set(update.toolCallId, update.name)
        add(`${update.name}: ${update.status}`)
        break
      case "tool_call_update":
        // An update without a status is a shell's output so far, which a quick command may or may not have sent.
        if (update.status) add(`${String(tools.get(update.toolCallId))}: ${update.status}`)
    }
  }
  return lines
}

/** Runs a plain turn, and expects its text and nothing else. Returns what the model was sent, as JSON. */
export async function expectWorking(editor: Editor, model: ScriptedModel, sessionId: string): Promise<string> {
  const from = editor.frames.length
  const script = model.script(["Still here."])
  expect(await editor.prompt(sessionId, script.marker)).toMatchObject({ stopReason: "end_turn" })
  expect(shown(editor, sessionId, from)).toEqual(["message: Still here."])
  return JSON.stringify(script.requests[0]?.messages)
}

export const shell = (command: string) => ({ tool: "shell", input: { command } })

export const question = {
  tool: "question",
  input: { questions: [{ question: "Which?", header: "Colour", options: [{ label: "Red", description: "Warm" }] }] },
}

export const subagent = (prompt: string, background = false) => ({
  tool: "subagent",
  input: { agent: "general", description: "Look", prompt, background },
})

/** Starts a turn that says "So far" and then waits at the latch. */
export async function startHeld(editor: Editor, model: ScriptedModel, sessionId: string, command = "") {
  const hold = new Latch()
  const script = model.script([["So far", { hold }, " and the rest."]])
  const response = editor.prompt(sessionId, command + script.marker)
  await editor.waitForText(sessionId, "So far")
  return { hold, response, request: await script.request() }
}

export const steer = (editor: Editor, sessionId: string, text: string): Promise<unknown> =>
  editor.request("_session/steering", { sessionId, prompt: [{ type: "text", text }] })

export const mcpServers = [
  {
    name: "local",
    command: process.execPath,
    args: [join(import.meta.dirname, "..", "parity", "mcpServer.ts")],
    env: [],
  },
]

/** Expects the tool of `mcpServers` to work at the first try. */
export async function expectMcp(editor: Editor, model: ScriptedModel, sessionId: string, command = ""): Promise<void> {
  const call = { tool: "execute", input: { code: `return await tools.local.echo({ text: "Hello" })` } }
  const script = model.script((_, index) => (index === 0 ? call : "Done."))
  expect(await editor.prompt(sessionId, command + script.marker)).toMatchObject({ stopReason: "end_turn" })
  expect(script.requests[1]?.last).toMatch(/^Hello/)
}

/** The id of a session's latest turn, which is also its cursor. */
export async function lastTurnId(server: OpenCodeServer, sessionId: string): Promise<string | undefined> {
  type Messages = { data: Array<{ metadata: Record<string, { turn: string }> }> }
  const { data } = await server.api<Messages>("GET", `/api/session/${sessionId}/message?type=user&limit=1`)
  return data[0]?.metadata["acp-lifetime"]?.turn
}
