/**
 * Has a build of release 3759213 fill a state directory, and saves its files as `first-release.json`, with `/ROOT` in the place of
 * the sandbox. The argument is the path of that build's `dist/cli/bin.mjs`.
 */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { createSandbox, Editor, Latch, ScriptedAgent, startModel } from "../../src/index.ts"

const bin = process.argv[2]!
const [model, agent] = [await startModel(), await ScriptedAgent.start()]
const sandbox = await createSandbox({ model })
const state = join(sandbox.root, "state")
const env = { ...sandbox.env, ACP_LIFETIME_STATE_DIR: state }
const ids = ["looping", "working", "Ephemeral-1"]
agent.handle("session/new", () => ({ sessionId: ids.shift() }))

async function open(...args: Array<string>): Promise<Editor> {
  const editor = new Editor({ command: process.execPath, args: [bin, ...args], cwd: sandbox.project, env })
  await editor.initialize()
  return editor
}

async function reply(text: string, pause = 0): Promise<void> {
  const prompt = await agent.nextPrompt()
  const content = [{ type: "content", content: { type: "text", text: "Café ☕\n".repeat(20) } }]
  prompt.update({ sessionUpdate: "tool_call", toolCallId: text, title: "Read", status: "completed", content })
  prompt.say(text.slice(0, 3))
  await setTimeout(pause)
  prompt.say(text.slice(3))
  prompt.end()
}

const { command, args } = agent.command()
const wrapper = await open("wrap", "--persist", "--", command, ...args)
await wrapper.newSession()
await Promise.all([wrapper.prompt("looping", "Hello"), reply("Hello to you.")])
await wrapper.prompt("looping", "/budget 100h")
await Promise.all([wrapper.prompt("looping", "/loop 24h Check the build"), reply("The build is green.")])
await wrapper.newSession()
wrapper.prompt("working", "/goal Ship it").catch(() => {})
;(await agent.nextPrompt()).say("Shipping")
wrapper.prompt("working", "Queued behind the goal").catch(() => {})

const v2 = new Editor({
  command: process.execPath,
  args: [bin, "wrap", "--persist", "--", command, ...args],
  cwd: sandbox.project,
  env,
})
await v2.request("initialize", { protocolVersion: 2, info: { name: "editor", version: "1" } })
await v2.request("session/resume", { sessionId: "looping", cwd: sandbox.project })
await v2.request("session/prompt", {
  sessionId: "looping",
  prompt: [{ type: "text", text: "/status" }],
  idempotencyKey: "once",
})

const ephemeral = await open("wrap", "--", command, ...args)
await ephemeral.newSession()
await Promise.all([ephemeral.prompt("Ephemeral-1", "One"), reply("A slow reply.", 2500)])
await Promise.all([ephemeral.prompt("Ephemeral-1", "Two"), reply("A quick reply.")])

const openCode = ["opencode", "--opencode-bin", sandbox.binary]
const persisting = await open(...openCode, "--persist")
// Two servers cannot both make OpenCode's database.
await persisting.newSession()
const listener = spawn(process.execPath, [bin, ...openCode, "--listen", "127.0.0.1:0"], { cwd: sandbox.project, env })
let printed = ""
for (const stream of [listener.stdout, listener.stderr]) stream.on("data", (chunk) => (printed += chunk))
while (!printed.includes("ws://")) await setTimeout(100)
const editors = [persisting, await open("connect", /ws:\/\/[\d.:]+/.exec(printed)![0])]
for (const editor of editors) {
  const { sessionId } = await editor.newSession()
  await editor.prompt(sessionId, "/budget 100h")
  await editor.prompt(sessionId, `/loop 24h ${model.script(() => "Checked.").marker}`)
  const latch = new Latch()
  editor.prompt(sessionId, model.script([["Working", { hold: latch }]]).marker).catch(() => {})
  await latch.reached
  editor.prompt(sessionId, "Queued on OpenCode").catch(() => {})
}
await setTimeout(2000)

const files = readdirSync(state, { recursive: true, encoding: "utf8" })
  .filter((path) => /(^sessions|\/journal)\//.test(path) && statSync(join(state, path)).isFile())
  .map((path) => [path, readFileSync(join(state, path), "utf8").replaceAll(sandbox.root, "/ROOT")])
writeFileSync(join(import.meta.dirname, "first-release.json"), JSON.stringify(Object.fromEntries(files), null, 2))

await Promise.all([wrapper, v2, ephemeral, ...editors].map((editor) => editor.close()))
await once(spawn(process.execPath, [bin, "shutdown", "--force"], { env, stdio: "inherit" }), "exit")
listener.kill()
await Promise.all([sandbox.close(), model.close(), agent[Symbol.asyncDispose]()])
