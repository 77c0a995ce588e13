/** `run` and `wait` with no terminal, as in CI. */
import { mkdir, writeFile } from "node:fs/promises"
import { join } from "node:path"
import { expect, it } from "vitest"
import { type OpenPrompt, ScriptedAgent } from "../../src/index.ts"
import { eventually, isRunning, linesOf } from "../cliSupport.ts"
import { killHost } from "../wrap/support.ts"
import { askPermission, hostile, shareHost, start, startInTerminal } from "./support.ts"

const world = await shareHost()
const { agent, cli, onAgent, project, reply } = world
const run = (...args: Array<string>) => start(world, ["run", ...args, ...onAgent])

/** A check that never ends, and the id of a process that it has started. */
function endlessCheck(name: string) {
  const pid = async () => {
    await expect.poll(() => linesOf(join(project, name)), eventually).toHaveLength(1)
    return Number(linesOf(join(project, name))[0])
  }
  return { command: `sleep 600 & echo $! > ${name}; wait`, pid }
}

it("prints the reply alone and unchanged, for a prompt from stdin in another folder", async () => {
  await mkdir(join(project, "sub"))
  const { ended } = start(world, ["run", "--cwd", "sub", "-", ...onAgent], "\uFEFFFirst\r\nsecond\r\n")
  expect((await reply(hostile)).text).toBe("First\nsecond")
  expect(await ended).toEqual({ code: 0, stdout: `${hostile}\n`, stderr: "" })
  expect(agent.all("session/new").at(-1)?.params).toMatchObject({ cwd: join(project, "sub") })
})

it("prints one JSON object with the usage, also with no host", async () => {
  const { ended } = run("--ephemeral", "--json", "- a list")
  const prompt = await agent.nextPrompt()
  prompt.say("Done")
  prompt.end("end_turn", { usage: { inputTokens: 7, outputTokens: 3, totalTokens: 10 } })
  const { code, stdout, stderr } = await ended
  expect({ code, stderr, text: prompt.text }).toEqual({ code: 0, stderr: "", text: "- a list" })
  const usage = { input: 7, output: 3 }
  expect(JSON.parse(stdout)).toMatchObject({ sessionId: expect.any(String), outcome: "done", reply: "Done", usage })
})

it("runs the check with its own variables, and gives the model a bounded part of the output", async () => {
  const until = 'test -f fixed || { echo "$COLOUR is wrong"; seq 100000; exit 7; }'
  const { ended } = start({ project, env: { ...world.env, COLOUR: "Mauve" } }, [
    "run",
    "--until",
    until,
    "Go",
    ...onAgent,
  ])
  await reply("Tried")
  const second = await agent.nextPrompt()
  expect(second.text).toMatch(/exited with code 7\.\n\nMauve is wrong\n1\n[^]*left out[^]*\n100000$/)
  expect(second.text.length).toBeLessThan(17_000)
  await writeFile(join(project, "fixed"), "")
  second.say("Fixed")
  second.end()
  expect(await ended).toEqual({ code: 0, stdout: "Fixed\n", stderr: "" })
})

it("fails if the check never passes, and says so in wait and ps too", async () => {
  const { ended } = run("--json", "--until", "false", "--max-rounds", "1", "Go")
  await reply("Tried")
  const { code, stdout } = await ended
  const { sessionId } = JSON.parse(stdout) as { sessionId: string }
  expect([code, JSON.parse(stdout)]).toMatchObject([1, { outcome: "unmet" }])
  expect(await cli("wait", "--json", sessionId)).toMatchObject({ code: 1, stdout })
  expect(JSON.parse((await cli("ps", "--json")).stdout)).toContainEqual(
    expect.objectContaining({ sessionId, outcome: "failed" }),
  )
})

it("refuses a request, and exits with 4", async () => {
  const { ended } = run("Go")
  const prompt = await agent.nextPrompt()
  expect(await askPermission(prompt, "rm -r build")).not.toMatch(/^allow/)
  prompt.end("cancelled")
  expect(await ended).toMatchObject({ code: 4, stdout: "", stderr: expect.stringMatching(/rm -r build[^]*--allow/) })
})

it("cancels on SIGTERM", async () => {
  const { child, ended } = run("Go")
  const prompt = await agent.nextPrompt()
  child.kill("SIGTERM")
  await world.yieldToCancel(prompt)
  expect(await ended).toMatchObject({ code: 130 })
})

/** Starts a run whose agent does not create the session until `letStart` is called. */
async function runOnSlowAgent(...args: Array<string>) {
  const before = agent.all("session/new").length
  agent.handle("session/new", () => undefined)
  const started = run(...args)
  const asked = await agent.nth("session/new", before)
  agent.handle("session/new", () => ({ sessionId: crypto.randomUUID() }))
  return { ...started, letStart: () => asked.run.send({ id: asked.id, result: { sessionId: crypto.randomUUID() } }) }
}

it.each(["--json", "--detach"])("sends nothing after a Ctrl-C while the agent starts, with %s", async (flag) => {
  const { child, ended, letStart } = await runOnSlowAgent(flag, "Too late")
  child.kill("SIGINT")
  expect(await ended).toMatchObject({ code: 130, stderr: expect.stringContaining("before it began") })
  letStart()
  const next = run("Next")
  expect((await reply("Done")).text).toBe("Next")
  await next.ended
})

it("hands the work to the host after a hang-up while the agent starts", async () => {
  const { child, ended, letStart } = await runOnSlowAgent("Kept")
  child.kill("SIGHUP")
  await cli("ps")
  letStart()
  expect(await ended).toMatchObject({ code: 129 })
  expect((await reply("Done")).text).toBe("Kept")
})

it("ends a check at a cap on time", async () => {
  const check = endlessCheck("capped")
  const { ended } = run("--budget", "4s", "--until", check.command, "Go")
  await reply("Tried")
  const pid = await check.pid()
  expect(await ended).toMatchObject({ code: 3, stdout: "Tried\n" })
  expect(isRunning(pid)).toBe(false)
})

it("ends a detached job during its check when it is stopped from elsewhere", async () => {
  const check = endlessCheck("stopped")
  const { id, prompt } = await world.detach("--until", check.command, "Go")
  prompt.end()
  const pid = await check.pid()
  expect(await cli("stop", id)).toMatchObject({ code: 0 })
  expect(await cli("wait", id)).toMatchObject({ code: 130 })
  expect(isRunning(pid)).toBe(false)
})

it("goes on after a hang-up, with its rounds and its requests, and calls once at the end", async () => {
  const { child, ended } = run("--until", "test -f hung", "Hang up")
  const first = await agent.nextPrompt()
  child.kill("SIGHUP")
  expect(await ended).toMatchObject({ code: 129 })
  first.end()
  const second = await agent.nextPrompt()
  const chosen = askPermission(second, "touch hung")
  const notices = () => linesOf(join(world.root, "notices")).map((line) => JSON.parse(line) as Record<string, string>)
  await expect.poll(() => notices().at(-1)?.event, eventually).toBe("waiting")
  const id = notices().at(-1)!.sessionId!
  expect(await cli("wait", id)).toMatchObject({ code: 4, stderr: expect.stringContaining("touch hung") })
  expect(await cli("answer", id, "once")).toMatchObject({ code: 0 })
  expect(await chosen).toBe("allow_once")
  await writeFile(join(project, "hung"), "")
  second.say("Made it")
  second.end()
  const events = () => notices().flatMap(({ sessionId, event }) => (sessionId === id ? event : []))
  await expect.poll(events, eventually).toEqual(["waiting", "done"])
  expect(await cli("wait", id)).toEqual({ code: 0, stdout: "Made it\n", stderr: "" })
})

it("exits with 3 at a usage limit, where a detached job is paused until it is resumed", async () => {
  const resetsAt = new Date(Date.now() + 3 * 86_400_000).toISOString()
  const refuse = ({ run, id = null }: OpenPrompt) =>
    run.send({ id, error: { code: -32003, message: "The quota is spent.", data: { resetsAt } } })
  const { ended } = run("Go")
  refuse(await agent.nextPrompt())
  expect(await ended).toMatchObject({ code: 3, stderr: expect.stringMatching(/quota is spent[^]*--detach/) })

  const { id, prompt } = await world.detach("--until", "true", "Go")
  refuse(prompt)
  expect(await cli("wait", id)).toMatchObject({ code: 3, stderr: expect.stringContaining(`resume ${id}`) })
  expect((await cli("log", id)).stdout).toContain("Paused")
  expect(await cli("resume", id)).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Resumed/) })
  await reply("Went on")
  expect(await cli("wait", id)).toEqual({ code: 0, stdout: "Went on\n", stderr: "" })
})

it.each([
  [["run"], "Give a prompt"],
  [["run", "--alow", "edit", "Go"], "no flag --alow"],
  [["run", "--allow", "write", "Go"], "read, edit, all"],
  [["run", "--budget", "", "Go"], "A shell expands"],
  [["run", "--budget", "5", "Go"], "no unit"],
  [["run", "--budget", "1m", "--budget", "2m", "Go"], "the same thing"],
  [["run", "--until", "--json", "Go"], "needs a value"],
  [["run", "Go", "codex-acp"], "after --"],
  [["run", "--cwd", "missing", "Go"], "not a folder"],
  [["run", "--detach", "--ephemeral", "Go"], "only one"],
  [["run", "-"], "Stdin is empty"],
  [["run", "--", "-x fails"], "Give the prompt before it"],
  [["--log-level", "debug", "wait"], "Give a session"],
  [["wait", "zzz"], "acp-lifetime ps"],
  [["attach", "zzz"], "needs a terminal"],
])("exits with 2 for %j", async (args, message) => {
  expect(await cli(...args)).toEqual({ code: 2, stdout: "", stderr: expect.stringContaining(message) })
})

it.each(["--json", "--detach"])("exits with 2 for a mistyped slash command, with %s", async (flag) => {
  const stderr = expect.stringContaining("not an interval")
  expect(await run(flag, "/loop soon check").ended).toMatchObject({ code: 2, stderr })
})

it("reads UTF-16 from stdin, and refuses what is too large or no text", async () => {
  const piped = (stdin: string | Buffer) => start(world, ["run", "-", ...onAgent], stdin).ended
  const ended = piped(Buffer.from("\uFEFFCafé\r\n", "utf16le"))
  expect((await reply("Done")).text).toBe("Café")
  await ended
  expect(await piped("a\0b")).toMatchObject({ code: 2, stderr: expect.stringContaining("not text") })
  expect(await piped(Buffer.alloc(25 << 20, "a"))).toMatchObject({ code: 2, stderr: expect.stringContaining("24 MiB") })
})

it.runIf(process.platform === "linux")("fails if the reply cannot be written", async () => {
  const terminal = startInTerminal(world, ["run", "Go", ...onAgent], 'exec "$@" >/dev/full')
  await reply("Lost")
  expect(await terminal.ended).toMatchObject({ code: 1, stdout: expect.stringContaining("ENOSPC") })
})

it("says which flag to give for a cap that the agent cannot keep, and leaves nothing behind", async () => {
  await using codex = await ScriptedAgent.start()
  codex.introduction = { ...codex.introduction, agentInfo: { name: "@agentclientprotocol/codex-acp", version: "2" } }
  codex.handle("session/new", () => ({ sessionId: "uncapped" }))
  const { command, args } = codex.command()
  const { code, stderr } = await cli("run", "--budget", "$1", "--budget", "10m", "Go", "--", command, ...args)
  expect([code, stderr]).toEqual([
    2,
    expect.stringMatching(/no cost.*\n.*Replace --budget '\$1' with.* '500k tokens'\.\n$/),
  ])
  expect(codex.all("session/prompt")).toEqual([])
  expect((await cli("ps")).stdout).not.toContain("uncapped")
  expect(await cli("log", "uncapped")).toMatchObject({ code: 2 })
})

it("has examples and the slash commands in its help, and completions", async () => {
  expect((await cli("run", "--help")).stdout).toMatch(/\/loop[^]*--until[^]*-- codex-acp/)
  expect((await cli("--completions", "bash")).stdout).toMatch(/--max-rounds/)
})

it("fails a job whose host is killed in a turn, and keeps one whose host is killed in its check", async () => {
  const until = "test -f restarted || { echo $$ > checking; exec sleep 600; }"
  const checked = await world.detach("--until", until, "Go")
  checked.prompt.say("Ready")
  checked.prompt.end()
  await expect.poll(() => linesOf(join(project, "checking")), eventually).toHaveLength(1)
  const attended = run("--json", "--until", "true", "Go")
  await agent.nextPrompt()
  await writeFile(join(project, "restarted"), "")
  await killHost(world.root)
  await expect.poll(() => isRunning(Number(linesOf(join(project, "checking"))[0])), eventually).toBe(false)

  const { code, stdout } = await attended.ended
  expect([code, JSON.parse(stdout)]).toMatchObject([1, { outcome: "failed", sessionId: expect.any(String) }])
  expect(await cli("wait", checked.id)).toEqual({ code: 0, stdout: "Ready\n", stderr: "" })
})

it("tells how work stands to a shell with other variables, after the host has restarted", async () => {
  const finished = await world.detach("Go")
  finished.prompt.say("Over")
  finished.prompt.end()
  await cli("wait", finished.id)
  const cutOff = await world.detach("--until", "true", "Go")
  await killHost(world.root)
  const elsewhere = (...args: Array<string>) =>
    start({ project: world.root, env: { ...world.env, OTHER: "1" } }, args).ended
  expect(await elsewhere("wait", finished.id)).toEqual({ code: 0, stdout: "Over\n", stderr: "" })
  expect(await elsewhere("wait", cutOff.id)).toMatchObject({ code: 1 })
  expect((await elsewhere("log", finished.id)).stdout).toBe("> Go\nOver\n")
  expect((await cli("log", cutOff.id)).stdout.match(/was cut off/g)).toHaveLength(1)
})
