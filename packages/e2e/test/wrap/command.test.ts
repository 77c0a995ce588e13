/** What the command adds around a wrapped agent: hosts, `doctor`, the login and the built-in commands. */
import { statSync } from "node:fs"
import { writeFile } from "node:fs/promises"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { builtCommand, choose, spawnLines, wrapped } from "../../src/index.ts"
import { kill } from "../host/support.ts"
import { cancelled, endTurn, startWorld } from "./support.ts"

const options = [{ optionId: "yes", name: "Yes", kind: "allow_once" }]

it("--persist keeps the agent at work when the editor is killed, and a later editor takes over", async () => {
  const world = await startWorld()
  const first = world.editor(["--persist"])
  await first.initialize({ fs: { readTextFile: true }, terminal: true })
  const { sessionId: id } = await first.newSession()
  void first.prompt(id, "Go")
  const open = await world.agent.nextPrompt()
  open.say("One. ")
  await first.waitForText(id, "One.")
  await kill(first)

  // A terminal would die with its editor. A file is read from the disk while no editor is there.
  expect((await world.agent.nth("initialize")).params?.clientCapabilities).toMatchObject({ terminal: false })
  await writeFile(join(world.project, "a"), "1\n2\n3\n")
  const read = await open.run.request("fs/read_text_file", {
    sessionId: id,
    path: join(world.project, "a"),
    line: 2,
    limit: 1,
  })
  expect(read.result).toEqual({ content: "2\n" })
  open.say("Two.")
  const asking = open.run.request("session/request_permission", {
    sessionId: id,
    toolCall: { toolCallId: "c" },
    options,
  })

  const second = world.editor(["--persist"])
  second.onPermission(choose("allow_once"))
  await second.initialize()
  await second.loadSession(id)
  expect(second.text(id)).toBe("One. Two.")
  expect((await asking).result).toEqual({ outcome: { outcome: "selected", optionId: "yes" } })
  expect([world.agent.all("session/load"), world.agent.all("session/cancel")]).toEqual([[], []])

  // Another agent runs in the same host, and the managing commands see both.
  const other = await world.open(["--persist"], world.agent.command("other"))
  const listed = JSON.parse((await world.command("ps", "--json")).stdout)
  expect(listed.map(({ sessionId }: { sessionId: string }) => sessionId).toSorted()).toEqual([id, other.id].toSorted())
  const stopped = world.command("stop", id)
  await world.agent.nth("session/cancel")
  open.end("cancelled")
  expect((await stopped).stdout).toBe(`Stopped ${id}.\n`)
  expect((await world.command("shutdown")).stdout).toBe("The background host has ended.\n")
})

it("--listen serves the agent to two editors, which share a session and its settings", async () => {
  const world = await startWorld()
  world.agent.handle("session/set_mode", () => ({}))
  const url = Promise.withResolvers<string>()
  const host = spawnLines(wrapped(world.launchOf(world.agent.command()), ["--listen", "127.0.0.1:0"]), url.resolve)
  onTestFinished(async () => {
    host.signal("SIGTERM")
    await host.reap()
  })
  const connect = world.launchOf({ command: process.execPath, args: [builtCommand, "connect", await url.promise] })
  const [one, two] = [world.editorOn(connect), world.editorOn(connect)]
  await one.initialize()
  await two.initialize()
  const { sessionId: id } = await one.newSession()
  await two.loadSession(id)
  await world.turn(one, id, "Hello", "Hi.")
  await two.waitForText(id, "Hi.")
  expect(two.text(id, "user_message_chunk")).toBe("Hello")
  await one.request("session/set_mode", { sessionId: id, modeId: "plan" })
  expect(await two.waitForUpdate(id, "current_mode_update")).toMatchObject({ currentModeId: "plan" })
  expect(world.agent.runs.entries).toHaveLength(1)
})

it("doctor says what the agent can do and prints the setting, or names the fault", async () => {
  const world = await startWorld()
  const { command, args } = world.agent.command()
  const { code, stdout } = await world.command("doctor", "--persist", "--", command, ...args)
  expect(code).toBe(0)
  expect(stdout).toMatch(
    /^ok +agent +scripted 1\.2\.3 speaks ACP 1\.\nnote +steer.*\nok +restart.*\nnote +fork.*\nok +session/,
  )
  const setting = JSON.parse(stdout.slice(stdout.indexOf("\n{")))
  expect(setting.agent_servers["acp-lifetime"].args).toEqual([
    builtCommand,
    "wrap",
    "--persist",
    "--",
    command,
    ...args,
  ])
  expect(statSync(join(world.root, "state", "store")).mode & 0o777).toBe(0o700)

  const missing = await world.command("doctor", "wrap", "--", "no-such-agent")
  expect(missing).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^FAIL +agent +.*"no-such-agent" was not found/),
  })
})

it.each(["wrap", "wrap --", "wrap gemini", "wrap --persist -- "])("refuses %j", async (line) => {
  const outcome = await (await startWorld()).command(...line.split(" "))
  expect(outcome).toMatchObject({
    code: 1,
    stdout: "",
    stderr: expect.stringContaining("Give the agent's command after --"),
  })
})

it("runs a terminal login with the agent on the terminal", async () => {
  const world = await startWorld()
  world.agent.introduction = {
    protocolVersion: 1,
    authMethods: [{ type: "terminal", id: "t", name: "T", args: ["login"] }],
  }
  const { authMethods } = await world.editor().initialize({ auth: { terminal: true } })
  const agent = [process.execPath, "-e", "console.log(process.argv.slice(1).join()); process.exit(3)", "--", "acp"]
  const outcome = await world.command("wrap", "--persist", "--", ...agent, ...Object(authMethods?.[0]).args)
  expect(outcome).toMatchObject({ code: 3, stdout: "acp,login\n" })
})

it("runs the built-in commands, and the agent's own of the same name as /agent:NAME", async () => {
  const world = await startWorld()
  const { agent } = world
  const { editor, id } = await world.open()
  expect(await editor.prompt(id, "/bg Work")).toMatchObject(endTurn)
  const open = await agent.nextPrompt()
  await editor.prompt(id, "/steer And more")
  await editor.prompt(id, "/status")
  expect([open.text, editor.text(id)]).toEqual(["Work", expect.stringContaining("Work")])
  open.end()
  const steer = await agent.nextPrompt()
  expect(steer.text).toBe("And more")
  const queued = editor.prompt(id, "Queued")
  const stopped = editor.prompt(id, "/stop")
  await agent.nth("session/cancel")
  steer.end("cancelled")
  expect(await Promise.all([queued, stopped])).toMatchObject([cancelled, {}])

  const availableCommands = [{ name: "status", description: "The agent's" }]
  open.run.update(id, { sessionUpdate: "available_commands_update", availableCommands })
  await editor.waitForUpdate(id, "available_commands_update", (update) =>
    JSON.stringify(update).includes("The agent's"),
  )
  expect((await world.turn(editor, id, " /Agent:Status now")).text).toBe("/status now")
})

it("makes up for Zed's habits behind the wrapper too", async () => {
  const world = await startWorld()
  const editor = world.editor()
  await editor.initialize({}, { name: "zed", version: "0.226" })
  const { sessionId: id } = await editor.newSession()
  const answer = editor.prompt(id, "Go")
  const open = await world.agent.nextPrompt()
  for (const messageId of ["a", "b"]) {
    open.update({ sessionUpdate: "agent_message_chunk", messageId, content: { type: "text", text: messageId } })
  }
  open.end()
  await answer
  const silent = editor.prompt(id, "Again")
  ;(await world.agent.nextPrompt()).end()
  await silent
  expect(editor.text(id)).toBe("a\n\nbThe model ended its turn without a reply.")
  await editor.waitFor(({ method }) => method === "_acp-lifetime/ping")
})
