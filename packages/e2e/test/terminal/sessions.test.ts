/** `log`, `send`, `answer` and `wait` on a session that something else has started. */
import { expect, it } from "vitest"
import { Editor, wrapped } from "../../src/index.ts"
import { eventually } from "../cliSupport.ts"
import { askPermission, askQuestion, hostile, shareHost, start } from "./support.ts"

const world = await shareHost()
const { agent, cli, reply } = world

it("sends to an editor's session by the start of its id, waits for it, and prints it with no control character", async () => {
  await using editor = new Editor(wrapped({ ...agent.command(), cwd: world.project, env: world.env }))
  await editor.initialize()
  const { sessionId } = await editor.newSession()
  const answered = editor.prompt(sessionId, "First")
  const first = await agent.nextPrompt()
  const id = sessionId.slice(0, 8).toUpperCase()
  const following = start(world, ["log", "--follow", id])
  first.say(hostile)
  await expect.poll(() => following.output.stdout, eventually).toBe("> First\na]0;titleb2Jc")
  expect(await cli("send", id, "Then", "this")).toMatchObject({ code: 0, stdout: expect.stringMatching(/^Queued/) })
  expect((await cli("send", "--steer", id, "/status")).stdout).toContain("Then this")
  const waiting = cli("wait", id)
  const content = [{ type: "content", content: { type: "text", text: hostile } }]
  first.update({
    sessionUpdate: "tool_call",
    toolCallId: "1",
    kind: "execute",
    title: hostile,
    status: "failed",
    content,
  })
  first.end()
  await answered
  await reply("Second reply")
  expect(await waiting).toEqual({ code: 0, stdout: "Second reply\n", stderr: "" })

  const whole = "> First\na]0;titleb2Jc\n✗ a]0;titleb2J c\n    a]0;titleb2Jc\n\n> Then this\nSecond reply\n"
  expect(await cli("log", id)).toEqual({ code: 0, stdout: whole, stderr: "" })
  expect((await cli("log", "--last", "1", id)).stdout).toBe(
    "(Earlier turns are left out.)\n\n> Then this\nSecond reply\n",
  )
  await expect.poll(() => following.output.stdout, eventually).toMatch(/\n> Then this\nSecond reply\n$/)
  following.child.kill("SIGINT")
  await following.ended
})

it("settles only the request that was named, and shows it without disguise", async () => {
  const { id, prompt } = await world.detach("Go")
  const listing = askPermission(prompt, "ls")
  const removal = askPermission(prompt, "Tidy\u202E up", `echo\r${" ".repeat(500)}rm -r ~`)
  await expect.poll(async () => (await cli("wait", id)).stderr, eventually).toContain("Tidy")
  const { code, stderr } = await cli("answer", id, "once")
  expect(code).toBe(2)
  expect(stderr).toContain("│ Tidy<U+202E> up\n│ command: echo<U+000D><500 blanks>rm -r ~\n")
  const [first = "", second = ""] = Array.from(stderr.matchAll(/--request (\w+)/g), (match) => match[1])
  expect(await cli("answer", id)).toEqual({ code: 0, stdout: expect.stringMatching(/│ ls\n.*│ Tidy/s), stderr: "" })
  expect((await cli("answer", id, "--request", first)).stdout).toMatch(/^\? Permission: execute\n│ ls\n[^│]*$/)
  expect(await cli("answer", id, "--request", first, " ALWAYS")).toMatchObject({
    code: 0,
    stdout: "? Permission: execute\n│ ls\n→ Always allow: allow_always\n",
  })
  expect(await listing).toBe("allow_always")
  expect(await cli("answer", id, "--request", first, "once")).toMatchObject({ code: 2 })
  expect(await cli("answer", id, "maybe")).toMatchObject({ code: 2, stderr: expect.stringContaining("once, always") })
  expect(await cli("answer", id, "--request", second, "Reject")).toMatchObject({ code: 0 })
  expect(await removal).not.toMatch(/^allow/)
  prompt.end("cancelled")
  expect(await cli("wait", id)).toMatchObject({ code: 4, stderr: expect.stringContaining("Nobody allowed this") })
})

it("answers a question, and steers", async () => {
  const { id, prompt } = await world.detach("Go")
  const response = askQuestion(prompt)
  expect(await cli("wait", id)).toMatchObject({ code: 4, stderr: expect.stringContaining("2. Sky blue") })
  expect(await cli("answer", id, "green")).toMatchObject({ code: 2, stderr: expect.stringContaining("Red, Sky blue") })
  expect(await cli("answer", id, "count=3", "SKY BLUE")).toMatchObject({ code: 0 })
  expect(await response).toEqual({ action: "accept", content: { colour: "sky blue", count: 3 } })
  expect((await cli("send", "--steer", id, "/tmp is full")).stdout).toBe("Added to the running turn.\n")
  prompt.end()
  expect((await reply("Heard")).text).toContain("/tmp is full")
  expect(await cli("wait", id)).toMatchObject({ code: 0, stdout: "Heard\n" })
})
