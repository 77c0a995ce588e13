/** What the real agents keep behind `acp-lifetime wrap` when the agent, the host or the editor starts anew. */
import { existsSync } from "node:fs"
import { join } from "node:path"
import { describe, expect, it, onTestFinished } from "vitest"
import { type AgentName, agentNames, choose, Editor, startModel, wrapped } from "../src/index.ts"
import { runCommand } from "../test/cliSupport.ts"
import { killHost } from "../test/wrap/support.ts"
import { turn } from "./checks.ts"
import { startSubject, type Subject } from "./subject.ts"
import { cell } from "./table.ts"

async function start(name: AgentName) {
  const subject = await startSubject(name, true)
  onTestFinished(() => subject.close())
  return subject
}

/** An editor on a background host, and a way to kill that host. */
async function onHost({ agent }: Subject, env: Record<string, string> = {}) {
  const command = (...args: Array<string>) => runCommand(agent.sandbox, args)
  const editor = new Editor(wrapped({ ...agent.launch, env: { ...agent.launch.env, ...env } }, ["--persist"]))
  onTestFinished(async () => {
    await editor.close().finally(() => command("shutdown", "--force"))
  })
  await editor.initialize()
  return { editor, crash: () => killHost(agent.sandbox.root) }
}

const wordsIn = (sent: string) => ["apple", "banana", "cherry"].filter((word) => sent.includes(`${word} script`))

it("codex stays read-only after its host is killed", async () => {
  const subject = await start("codex")
  const { editor, crash } = await onHost(subject, { INITIAL_AGENT_MODE: "agent-full-access" })
  editor.onPermission(choose("reject_once"))
  const { sessionId } = await editor.newSession()
  const canWrite = async (file: string) => {
    const script = subject.model.script([{ tool: "exec_command", input: { cmd: `touch ${file}` } }, "Done."])
    await editor.prompt(sessionId, script.marker)
    return existsSync(join(subject.agent.sandbox.project, file))
  }
  expect(await canWrite("before")).toBe(true)
  await editor.request("session/set_mode", { sessionId, modeId: "read-only" })
  await crash()
  expect(await canWrite("after")).toBe(false)
})

it.for(["providers/set", "authenticate"])("claude never goes past a gateway that %s has set", async (method) => {
  const subject = await start("claude")
  const gateway = await startModel()
  onTestFinished(() => gateway.close())
  const route = { baseUrl: new URL(gateway.url).origin, headers: {} }
  const params =
    method === "authenticate"
      ? { methodId: "gateway", _meta: { gateway: route } }
      : { providerId: "main", apiType: "anthropic", ...route }
  const calls = gateway.script(() => "Through the gateway.", { when: () => true })
  const leaks = subject.model.script(() => "Past the gateway.")
  const expectGateway = async (editor: Editor, word: string) => {
    await editor.prompt(sessionId, `${word} ${leaks.marker}`)
    expect(JSON.stringify(calls.requests.map(({ messages }) => messages))).toContain(`${word} ${leaks.marker}`)
  }

  const { editor, crash } = await onHost(subject)
  await editor.request(method, params)
  const { sessionId } = await editor.newSession()
  await expectGateway(editor, "apple")
  await crash()
  await expectGateway(editor, "banana")

  // This editor has a wrapper of its own, which has never been told of the gateway.
  await editor.close()
  await subject.editor.loadSession(sessionId)
  await expect(subject.editor.prompt(sessionId, leaks.marker)).rejects.toThrow("nothing was sent to the model")
  await subject.editor.request(method, params)
  await expectGateway(subject.editor, "cherry")
  subject.killAgent()
  await expect.poll(() => subject.editor.request("session/list", {}).catch(() => undefined)).toBeDefined()
  await expectGateway(subject.editor, "date")
  expect(leaks.requests).toEqual([])
})

describe.each(agentNames)("%s, reopened", (name) => {
  it("shows a turn that was made without the wrapper, once", async () => {
    const subject = await start(name)
    const id = await subject.newSession()
    await turn(subject, id, "apple", "One.")
    await subject.restart()
    const bare = new Editor(subject.agent.launch)
    await bare.initialize()
    await bare.loadSession(id)
    await turn({ ...subject, editor: bare }, id, "banana", "Two.").finally(() => bare.close())
    await subject.editor.loadSession(id)
    expect(subject.editor.text(id)).toBe("One.Two.")
    expect(wordsIn(await turn(subject, id, "cherry", "Three."))).toEqual(["apple", "banana", "cherry"])
    await subject.restart()
    await subject.editor.loadSession(id)
    expect(subject.editor.text(id, "user_message_chunk")).toMatch(/^apple \S+banana \S+cherry \S+$/)
    expect(subject.editor.text(id)).toBe("One.Two.Three.")
  })

  it.runIf(cell("`/undo`, `/redo`", name) === "yes")("cuts where it says, also in what an undo has left", async () => {
    const subject = await start(name)
    const sessionId = await subject.newSession()
    for (const word of ["apple", "banana"]) await turn(subject, sessionId, word)
    await subject.restart()
    const { editor } = subject
    await editor.loadSession(sessionId)
    await turn(subject, sessionId, "cherry")
    const cursorId = editor.updates(sessionId, "cursor_update").at(-1)!.cursorId
    const fork = await editor.request<{ sessionId: string }>("session/fork", { sessionId, cwd: editor.cwd, cursorId })
    expect(wordsIn(await turn(subject, fork.sessionId, "walnut"))).toEqual(["apple", "banana"])
    await editor.prompt(sessionId, "/undo")
    expect(wordsIn(await turn(subject, sessionId, "walnut"))).toEqual(["apple", "banana"])
    await editor.prompt(sessionId, "/undo 2")
    expect(wordsIn(await turn(subject, sessionId, "walnut"))).toEqual(["apple"])
  })
})
