/** `run` and `attach` under a real pseudo-terminal. */
import { readFile } from "node:fs/promises"
import { join } from "node:path"
import { expect, it } from "vitest"
import { askPermission, askQuestion, hostile, shareHost, startInTerminal } from "./support.ts"

const world = await shareHost()
const { agent, cli, onAgent } = world

it("shows a run live, asks its requests, and leaves a clean screen", async () => {
  const terminal = startInTerminal(world, ["run", "Paint it", ...onAgent])
  const prompt = await agent.nextPrompt()
  prompt.say("Let me see")
  await terminal.shows(/Let me see\n\d+s · working/)
  // What is typed ahead answers nothing.
  terminal.type("always\rno")
  await terminal.shows("always\nno")
  const chosen = askPermission(prompt, "rm -r build")
  await terminal.shows(/continue\?$/)
  terminal.type("onxe\u007F\u007Fce\r")
  expect(await chosen).toBe("allow_once")
  const response = askQuestion(prompt)
  await terminal.shows(/colour \(or reject\)\?$/)
  terminal.type("2\r0\r")
  await terminal.shows("count takes at least 1.")
  terminal.type("5\r")
  expect(await response).toMatchObject({ content: { colour: "sky blue", count: 5 } })
  prompt.update({ sessionUpdate: "usage_update", used: 1, size: 9, cost: { amount: 0.25, currency: "USD" } })
  prompt.say(`Painted ${hostile}`)
  prompt.end()
  expect(await terminal.ended).toMatchObject({ code: 0, stdout: expect.stringContaining("\u001B[1m") })
  expect(terminal.screen()).toContain("? Permission: execute\n│ rm -r build\n")
  expect(terminal.screen()).toMatch(/\ndone · [\d.]+s · \$0\.25 · .+\n$/)
  expect(terminal.screen().match(/Painted|waits|\?$/gm)).toEqual(["?", "Painted"])
})

it("asks on the terminal when the prompt is piped in and the reply is redirected, and cancels on Ctrl-C", async () => {
  const place = { ...world, env: { ...world.env, NO_COLOR: "1" } }
  const terminal = startInTerminal(place, ["run", "-", ...onAgent], 'echo Go | "$@" > reply.txt')
  const prompt = await agent.nextPrompt()
  prompt.say("So far")
  void askPermission(prompt, "ls")
  await terminal.shows(/continue\?$/)
  terminal.type("\u0003")
  await world.yieldToCancel(prompt)
  const { code, stdout } = await terminal.ended
  expect(code).toBe(130)
  expect(stdout).not.toContain("[0m")
  expect(await readFile(join(world.project, "reply.txt"), "utf8")).toBe("So far\n")
})

it("goes on when its terminal is killed in the middle of a question", async () => {
  const terminal = startInTerminal(world, ["run", "Outlive the window", ...onAgent])
  const prompt = await agent.nextPrompt()
  const chosen = askPermission(prompt, "ls")
  await terminal.shows(/continue\?$/)
  terminal.child.kill("SIGKILL")
  await terminal.ended
  const [{ sessionId }] = JSON.parse((await cli("ps", "--json")).stdout) as [{ sessionId: string }]
  expect(await cli("answer", sessionId, "once")).toMatchObject({ code: 0 })
  expect(await chosen).toBe("allow_once")
  prompt.end()
  expect(await cli("wait", sessionId)).toMatchObject({ code: 0 })
})

it("attaches, queues, answers and leaves without stopping anything", async () => {
  const { id, prompt } = await world.detach("Begin")
  const terminal = startInTerminal(world, ["attach", id])
  await terminal.shows(/> Begin\nworking\n>$/)
  // A line that was begun before a request came is a message, whatever it says.
  terminal.type("alwa")
  await terminal.shows(/> alwa$/)
  const chosen = askPermission(prompt, "rm -r build")
  await terminal.shows("│ rm -r build")
  terminal.type("ys\r")
  await terminal.shows("Queued: always")
  terminal.type("y\r")
  expect(await chosen).toBe("allow_once")
  prompt.end()
  await world.reply("Always what?")
  await terminal.shows(/> always\nAlways what\?\nidle\n>$/)

  terminal.type("\u001B[200~one\rtwo\u001B[201~\r")
  const pasted = await agent.nextPrompt()
  expect(pasted.text).toBe("one\ntwo")
  terminal.type("/help\r")
  await terminal.shows("/budget")
  terminal.type("\u0003")
  expect(await terminal.ended).toMatchObject({ code: 0 })
  pasted.say("Still here")
  pasted.end()
  expect(await cli("wait", id)).toMatchObject({ code: 0, stdout: "Still here\n" })
})
