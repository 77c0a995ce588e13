/** Commands, loops, budgets and goals, through the built command on the real OpenCode. */
import { dirname } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { fixture } from "../../plugin/test/host.ts"
import {
  apiKey,
  createSandbox,
  Editor,
  Latch,
  lifetimeAgent,
  messageText,
  type ModelRequest,
  type OpenCodeServer,
  type Reply,
  type Sandbox,
  type ScriptedModel,
  startModel,
  startServer,
} from "../src/index.ts"

let model: ScriptedModel
let sandbox: Sandbox
let server: OpenCodeServer
let editor: Editor
let airEditor: Editor

async function connect(capabilities = {}, args: Array<string> = []) {
  const connected = new Editor(lifetimeAgent(sandbox, { server, args }))
  await connected.initialize(capabilities)
  return connected
}

const air = { _meta: { jetbrains: { air: { version: 1 } } } }

beforeAll(async () => {
  model = await startModel()
  // A scripted step of 10 tokens in and 5 out costs two cents.
  const paid = { limit: { context: 200_000, output: 8000 }, cost: { input: 1000, output: 2000 } }
  sandbox = await createSandbox({
    model,
    plugins: [fixture("companion")],
    models: { paid },
    commands: { greet: { template: "Greet $ARGUMENTS" } },
  })
  await sandbox.write("notes.txt", "Notes")
  server = await startServer(sandbox)
  ;[editor, airEditor] = await Promise.all([connect(), connect(air)])
})

afterAll(async () => {
  await Promise.all([editor.close(), airEditor.close()])
  await server.close()
  await Promise.all([sandbox.close(), model.close()])
})

async function session(on = editor, cwd = sandbox.project) {
  const { sessionId: id } = await on.newSession({ cwd })
  const stateOf = ({ _meta }: any) => _meta?.jetbrains?.air?.goal
  return {
    id,
    prompt: (text: string) => on.prompt(id, text),
    /** Sends a prompt, and returns the text that came before its answer. */
    type: async (text: string) => {
      const before = on.text(id).length
      await on.prompt(id, text)
      return on.text(id).slice(before)
    },
    sees: (text: string) => on.waitForText(id, text),
    choose: (value: string) => on.request("session/set_config_option", { sessionId: id, configId: "model", value }),
    goal: (action: string, objective?: string) => on.request("_session/goal", { sessionId: id, action, objective }),
    goalIs: async (status: string | null, by = on) =>
      stateOf(
        await by.waitForUpdate(id, "session_info_update", (update) =>
          status === null ? stateOf(update) === null : stateOf(update)?.status === status,
        ),
      ),
    idle: () => server.api("POST", `/api/experimental/session/${id}/wait`),
  }
}

const endTurn = { stopReason: "end_turn" }
const cancelled = { stopReason: "cancelled" }
const read = { tool: "read", input: { path: "notes.txt" } }
const forever = { hold: new Latch() }

it("runs /bg with no prompt open, and reaches it with /steer, /status and /stop", async () => {
  const { prompt, type, sees } = await session()
  const firstStep = new Latch()
  const script = model.script([
    ["Begun.", { hold: firstStep }],
    ["Steered.", forever],
  ])
  expect(await prompt(`/bg /greet ${script.marker}`)).toEqual(endTurn)
  await sees("Begun.")
  expect(await type("/steer use pnpm")).toMatch(/Add(ed|ing it) to the running turn/)
  firstStep.open()
  await sees("Steered.")
  expect(script.requests.map(({ last }) => last)).toEqual([`Greet ${script.marker}`, "use pnpm"])
  expect(await type("/status")).toContain(`Running: "/greet ${script.marker}"`)
  expect(await prompt("/stop")).toEqual(endTurn)
  expect(await script.requests[1]?.outcome).toBe("aborted")
})

it("repeats a command as turns of their own, and ends a loop on Cancel", async () => {
  const { id, prompt, type, sees } = await session()
  const script = model.script(["One.", "Two.", ["Three.", forever]])
  expect(await prompt(`/loop 1s --times 2 /greet ${script.marker}`)).toEqual(endTurn)
  await sees("has ended after 2 rounds")
  await prompt(`/loop 1s ${script.marker}`)
  await sees("Three.")
  editor.cancel(id)
  await sees("was stopped")
  expect(await script.requests[2]?.outcome).toBe("aborted")
  expect(await type("/loop")).toContain("No loop is scheduled")
})

it("lets the user's own command of the same name win", async () => {
  const commands = { status: { template: "Own $ARGUMENTS" }, goal: { template: "Own $ARGUMENTS" } }
  const own = await session(editor, dirname(await sandbox.write("own/opencode.json", JSON.stringify({ commands }))))
  const script = model.script(["Mine."])
  expect(await own.type(`/status ${script.marker}`)).toBe("Mine.")
  await expect(own.goal("set", script.marker)).rejects.toThrow(/turned off or replaced/)
  expect(script.requests).toHaveLength(1)
})

describe("a budget", () => {
  /** Three steps that call a tool. The fourth, if it starts, never ends. */
  const endless = () => model.script((_, index) => (index < 3 ? read : forever))

  it("in tokens, from --budget, stops the turn and keeps the next from the model", async () => {
    await using capped = await connect({}, ["--budget", "40 Tokens"])
    const { id, prompt, type } = await session(capped)
    const script = endless()
    expect(await prompt(script.marker)).toMatchObject(cancelled)
    expect(capped.text(id)).toContain("45 tokens of 40 tokens")
    const next = model.script(["Free."])
    expect(await prompt(next.marker)).toEqual(cancelled)
    expect(next.requests).toEqual([])
    await type("/budget off")
    expect(await type(next.marker)).toBe("Free.")
  })

  it("in money needs a price, counts a background subagent, and stops it", async () => {
    const { prompt, type, choose, sees, idle } = await session()
    expect(await type("/budget $0.09")).toContain("has no price")
    await choose("fake/paid")
    expect(await type("/budget $0.09")).toContain("The budget is $0.09")
    const parentIsDone = new Latch()
    const child = model.script((_, index) => (index < 3 ? [{ hold: parentIsDone }, read] : forever))
    const input = { agent: "general", description: "Look", prompt: child.marker, background: true }
    const parent = model.script([{ tool: "subagent", input }, "Started."])
    expect(await prompt(parent.marker)).toMatchObject(endTurn)
    parentIsDone.open()
    await sees("$0.10 of $0.09")
    const running = async () => (await server.api<any>("GET", "/api/session/active")).data
    await expect.poll(running, { timeout: 60_000 }).toEqual({})
    await idle()
    expect(parent.requests).toHaveLength(2)

    await type("/budget $5")
    await choose("fake/m")
    expect(await prompt(model.script(["Unpriced."]).marker)).toMatchObject(cancelled)
    expect(await type("again")).toContain("has no price")
  })

  it("of each unit can be given at once, counts the title, and a fork gets what is left", async () => {
    await using capped = await connect({}, ["--budget", "40 tokens", "--budget", "10m"])
    const { id, prompt, type } = await session(capped)
    await prompt(model.script(["One."]).marker)
    // The title is written beside the turn, and is counted at the end of this turn or a later one.
    await expect.poll(() => type("/budget"), { timeout: 30_000 }).toContain("30 tokens of 40 tokens")
    const fork = await capped.request<{ sessionId: string }>("session/fork", { sessionId: id, cwd: capped.cwd })
    await capped.prompt(fork.sessionId, "/budget")
    expect(capped.text(fork.sessionId)).toMatch(/30 tokens of 40 tokens spent, and .* of 10m spent/)
  })

  it("in tokens stops the work if the provider reports none, but not because a call has failed", async () => {
    const { prompt, type, sees } = await session()
    await type("/budget 40 tokens")
    await expect(prompt(model.script([{ status: 400 }]).marker)).rejects.toThrow()
    const script = model.script([[read, { usage: { input: 0, output: 0 } }], forever])
    expect(await prompt(script.marker)).toMatchObject(cancelled)
    expect(script.requests).not.toEqual([])
    await sees("No tokens were reported")
  })

  it("in time stops a step that does not end", async () => {
    const { prompt, type, sees } = await session()
    await type("/budget 1s")
    expect(await prompt(model.script([forever]).marker)).toMatchObject(cancelled)
    await sees("The budget is used up")
  })
})

describe("OpenCode's goal", () => {
  /** Scripts a goal's rounds, and the verdict of the review after each. */
  function objective(rounds: Array<Reply>, verdicts: Array<string> = []) {
    const script = model.script(rounds)
    const isReview = ({ messages, last }: ModelRequest) =>
      last.includes('"verdict"') && messages.some((message) => messageText(message).includes(script.marker))
    const reviews = verdicts.map((verdict) =>
      JSON.stringify({ verdict, reason: `It is ${verdict}`, next_step: "Go on" }),
    )
    model.script(reviews, { when: isReview })
    return script
  }

  it("is set, paused by Cancel, resumed, completed and cleared", async () => {
    const { id, goal, goalIs, sees } = await session(airEditor)
    const { marker, requests } = objective([["One.", forever], "Two.", "Three."], ["continue", "done"])
    expect(await goal("set", marker)).toEqual({})
    expect(await goalIs("active")).toMatchObject({ objective: marker, controlMethod: "_session/goal" })
    await sees("One.")
    airEditor.cancel(id)
    await goalIs("paused")
    await goal("resume")
    expect(await goalIs("complete")).toMatchObject({ lastReason: "It is done" })
    expect(airEditor.text(id)).toBe("One.Two.Three.")
    expect(requests).toHaveLength(3)
    await goal("clear")
    await goalIs(null)
    await expect(goal("resume")).rejects.toThrow(/no goal/)
    await expect(goal("set", "Pause")).rejects.toThrow(/as an action/)
  })

  it("is paused past the queue, even straight after it was set, and is replaced while it runs", async () => {
    const { goal, goalIs, sees } = await session(airEditor)
    const [firstRound, secondRound] = [new Latch(), new Latch()]
    const first = objective([{ hold: firstRound }, ["Again.", { hold: secondRound }]])
    await Promise.all([goal("set", first.marker), goal("pause")])
    await goalIs("paused")
    await first.request()
    await goal("resume")
    firstRound.open()
    await sees("Again.")
    const second = objective(["Other."], ["done"])
    await goal("set", second.marker)
    secondRound.open()
    expect(await goalIs("complete")).toMatchObject({ objective: second.marker })
    expect(first.requests).toHaveLength(2)
  })

  it("stays active through a disconnect, and is shown at a load", async () => {
    await using leaving = await connect(air)
    const { id, goal, goalIs, sees } = await session(leaving)
    const round = new Latch()
    await goal("set", objective([["One.", { hold: round }]], ["done"]).marker)
    await sees("One.")
    await leaving.close()
    await airEditor.loadSession(id)
    await goalIs("active", airEditor)
    round.open()
    await goalIs("complete", airEditor)
  })

  it("is limited by the budget", async () => {
    const { goal, goalIs, type } = await session(airEditor)
    await type("/budget 10 tokens")
    await goal("set", objective([read, forever]).marker)
    await goalIs("limited")
    await expect(goal("resume")).rejects.toThrow(/budget is used up/)
  })

  it("gives other clients a line of text, which never quotes the provider", async () => {
    const { id, prompt, sees } = await session()
    await prompt(`/goal ${objective(["One."], ["blocked"]).marker}`)
    await sees("Goal blocked: It is blocked.")
    const failure = { status: 400, body: { error: { message: `Bad key ${apiKey}` } } }
    await expect(prompt(`/goal ${objective([failure]).marker}`)).rejects.toThrow(/Bad key/)
    await sees("Goal paused: The turn failed.")
    expect(editor.text(id)).not.toContain(apiKey)
  })
})
