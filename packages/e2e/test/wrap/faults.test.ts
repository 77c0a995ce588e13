/** A wrapped agent that crashes, writes junk or is no agent at all. The faults that need a clock are in acp/test/wrap. */
import { chmod, symlink, writeFile } from "node:fs/promises"
import { join } from "node:path"
import { describe, expect, it } from "vitest"
import { chunkOf, RpcError } from "../../src/index.ts"
import { eventually, isRunning } from "../cliSupport.ts"
import { kill } from "../host/support.ts"
import { endTurn, startWorld } from "./support.ts"

describe("a crash", () => {
  it("costs one turn, and the session goes on in a new process with its history, servers, mode and login", async () => {
    const world = await startWorld()
    const { agent } = world
    const editor = world.editor()
    const mcpServers = [{ name: "m", command: "/bin/m", args: [], env: [] }]
    for (const method of ["authenticate", "session/set_mode"]) agent.handle(method, () => ({}))
    await editor.initialize()
    await editor.request("authenticate", { methodId: "key" })
    const { sessionId: id } = await editor.newSession({ mcpServers })
    await editor.request("session/set_mode", { sessionId: id, modeId: "plan" })
    await world.turn(editor, id, "One", "First.")

    const answer = editor.prompt(id, "Two")
    const open = await agent.nextPrompt()
    open.say("Half")
    open.update({ sessionUpdate: "tool_call", toolCallId: "c", title: "Run", status: "in_progress" })
    const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }]
    void open.run.request("session/request_permission", { sessionId: id, toolCall: { toolCallId: "c" }, options })
    await editor.waitFor(({ method }) => method === "session/request_permission")
    const queued = editor.prompt(id, "Three")
    await editor.request("session/list", {})
    agent.handle("session/load", (_, run) => {
      if (!agent.all("authenticate").some((login) => login.run === run))
        throw new RpcError({ code: -32000, message: "Log in" })
      run.update(id, chunkOf("A replay."))
      return {}
    })
    process.kill(open.run.pid, "SIGKILL")

    await expect(answer).rejects.toThrow(new RegExp(`was killed by SIGKILL.*Last words of ${open.run.pid}`, "s"))
    expect(editor.updates(id, "tool_call_update")).toMatchObject([{ toolCallId: "c", status: "failed" }])
    await editor.waitFor(({ method }) => method === "$/cancel_request")
    await expect.poll(() => isRunning(open.run.childPid), eventually).toBe(false)

    const next = await agent.nextPrompt()
    next.say("Third.")
    next.end()
    expect(await queued).toMatchObject(endTurn)
    expect(editor.text(id)).toBe("First.HalfThird.")
    expect(agent.received.entries.filter(({ run }) => run === next.run)).toMatchObject([
      { method: "initialize" },
      { method: "authenticate", params: { methodId: "key" } },
      { method: "session/load", params: { sessionId: id, mcpServers } },
      { method: "session/set_mode", params: { modeId: "plan" } },
      { method: "session/prompt", params: { sessionId: id, prompt: [{ text: "Three" }] } },
    ])
  })

  it("leaves a session that was never prompted its id, and retells one that the agent cannot load", async () => {
    const world = await startWorld()
    const { agent } = world
    agent.introduction = { protocolVersion: 1 }
    const { editor, id } = await world.open()
    const { sessionId: unprompted } = await editor.newSession()
    const { run } = await world.turn(editor, id, "Remember walnuts", "I will.")
    expect(agent.runs.entries).toHaveLength(1)
    const answer = editor.prompt(id, "Lost")
    await agent.nextPrompt()
    process.kill(run.pid, "SIGKILL")
    await expect(answer).rejects.toThrow("SIGKILL")

    const fresh = await world.turn(editor, unprompted, "Hello", "Hi.")
    expect([fresh.text, fresh.sessionId === unprompted, editor.text(unprompted)]).toEqual(["Hello", false, "Hi."])
    expect((await world.turn(editor, id, "What?")).text).toMatch(
      /User: Remember walnuts.*Assistant: I will\..*What\?$/s,
    )
    expect(editor.text(id)).toContain("retold")
    expect((await world.turn(editor, id, "Again")).text).toBe("Again")
  })
})

it("skips junk on the agent's stdout, also where it runs into a message", async () => {
  const world = await startWorld()
  const { editor, id } = await world.open()
  const answer = editor.prompt(id, "Go")
  const open = await world.agent.nextPrompt()
  open.run.write('Loading…\r\n\n{"half":\n[1]\nnull\n{"jsonrpc":"2.0","id":999,"result":{}}\n\x1b[2K50%')
  open.say("Whole.")
  open.end()
  expect(await answer).toMatchObject(endTurn)
  expect(editor.text(id)).toBe("Whole.")
  expect(editor.process.stderr()).toContain('wrote a line that is no ACP: "Loading…')
  expect(world.agent.received.entries.filter(({ error }) => error)).toEqual([])
})

it("ends an agent whose line never ends, and goes on", async () => {
  const world = await startWorld()
  const { editor, id } = await world.open()
  const answer = editor.prompt(id, "Go")
  ;(await world.agent.nextPrompt()).run.write("x".repeat(33 * 2 ** 20))
  await expect(answer).rejects.toThrow("a line of over 32 MiB")
  await world.turn(editor, id, "Again")
})

describe("a command that is no agent", () => {
  const node = (code: string) => ({ command: process.execPath, args: ["-e", code] })
  const answering = (reply: object) =>
    node(
      `process.stdin.once("data", (line) => console.log(JSON.stringify({ jsonrpc: "2.0", id: JSON.parse(line).id, ...${JSON.stringify(reply)} })))`,
    )

  it.each([
    ["is missing", { command: "no-such-agent", args: [] }, /"no-such-agent" was not found\. Install it/],
    ["is a whole shell line", { command: "gemini --acp", args: [] }, /No shell reads the command/],
    ["is a directory", { command: "/", args: [] }, /is not a program that you may run/],
    ["exits at once", node("console.error('No licence.'); process.exit(7)"), /exited with code 7.*No licence\./s],
    ["prints its usage", node("console.log('Usage: x')"), /does not speak ACP: it wrote "Usage: x".*--acp/],
    ["is another JSON-RPC server", answering({ result: { capabilities: {} } }), /does not speak ACP/],
    ["speaks only v2", answering({ result: { protocolVersion: 2 } }), /speaks ACP 2, and not ACP 1/],
    ["echoes its input", { command: "cat", args: [] }, /does not speak ACP/],
  ])("and %s gives the editor the cause, each time that it asks", async (_, words, cause) => {
    const editor = (await startWorld()).editor([], words)
    await expect(editor.initialize()).rejects.toThrow(cause)
    await expect(editor.initialize()).rejects.toThrow(cause)
  })
})

it("gives the agent its arguments as they are, our own flags among them", async () => {
  const world = await startWorld()
  const args = ["a b", "$HOME", "*", "; touch x", "", "é", "'\"", "--", "--persist", "--help", "~/x"]
  for (const flags of [[], ["--budget", "5m"]]) {
    await world.open(flags, world.agent.command(...args))
    expect(world.agent.runs.entries.at(-1)?.args).toEqual(args)
  }
})

it("finds a program by a relative path, through a link, and under ~", async () => {
  const world = await startWorld()
  await writeFile(join(world.root, "my agent"), `#!/bin/sh\nexec '${process.execPath}' "$@"\n`)
  await chmod(join(world.root, "my agent"), 0o755)
  await symlink(join(world.root, "my agent"), join(world.project, "link"))
  for (const command of ["./link", " ~/my agent "]) await world.open(undefined, { ...world.agent.command(), command })
  await world.open(["--persist"], { ...world.agent.command(), command: "./link" })
  expect(world.agent.runs.entries).toHaveLength(3)
})

it("cancels the turn and ends the agent's group when the editor closes, or is killed", async () => {
  const world = await startWorld()
  const { editor, id } = await world.open()
  void editor.prompt(id, "Go")
  const open = await world.agent.nextPrompt()
  const closed = editor.close()
  await world.agent.nth("session/cancel")
  open.end("cancelled")
  expect(await closed).toEqual({ code: 0, signal: null })
  expect([open.run.pid, open.run.childPid].filter(isRunning)).toEqual([])

  const second = await world.open()
  const run = world.agent.runs.entries[1]!
  process.kill(run.pid, "SIGSTOP")
  await kill(second.editor)
  await expect.poll(() => [run.pid, run.childPid].filter(isRunning), eventually).toEqual([])
})
