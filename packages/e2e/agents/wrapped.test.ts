/** Each agent behind `acp-lifetime wrap`. */
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { agentNames, choose, Editor, Latch } from "../src/index.ts"
import { checks, endlessGoal, expectGoalToBeOver, turn } from "./checks.ts"
import { startSubject, type Subject } from "./subject.ts"
import { cell } from "./table.ts"

/** What the editor is sent in a turn with thoughts, text and a tool call, without what differs from run to run. */
async function framesOfTurn(subject: Subject) {
  const { editor, model, agent } = subject
  editor.onPermission(choose("allow_once"))
  const opened = await editor.newSession()
  const { sessionId } = opened
  const from = editor.frames.length
  const call = { ...(agent.shell("touch made && echo hi") as { tool: string; input: unknown }), id: "call_1" }
  const script = model.script([[{ reasoning: "Hm." }, "Hello.", call], "Done."], { marker: "the same marker" })
  const answer = editor.prompt(sessionId, script.marker)
  const frames = editor.frames.slice(from, (await editor.responseTo(answer)).index + 1)
  const steady = (value: unknown) =>
    JSON.parse(
      JSON.stringify(value, (key, each) => (/Ms$|^(startedAt|updatedAt|timestamp|pid)$/.test(key) ? undefined : each))
        .replaceAll(sessionId, "session")
        .replaceAll(agent.sandbox.root, "root")
        .replace(/[\da-f]{8}-[\da-f-]{27}|(?<=msg_)\w{26}|(?<=_)\d{13}|(?<=PGID\W+)\d+|(?<=sh_)\w{26}/g, "id"),
    )
  const kindOf = ({ params }: Editor["frames"][number]) => Object(params).update?.sessionUpdate
  // These come whenever the agent has them ready, and the wrapper adds to the commands and names cursors in its own way.
  const untimely = ["available_commands_update", "session_info_update", "usage_update", "cursor_update"]
  return {
    opened: steady(opened),
    shown: frames
      .filter(
        (frame) =>
          frame.from === "agent" && !untimely.includes(kindOf(frame)) && !/auth|quota|title/.test(frame.method ?? ""),
      )
      .map(({ method, params, result }) => steady({ method, params, result })),
    usage: steady(editor.updates(sessionId, "usage_update").at(-1) ?? null),
    commands: editor.updates(sessionId, "available_commands_update").at(-1)?.availableCommands ?? [],
  }
}

describe.each(agentNames)("%s, wrapped", (name) => {
  let subject: Subject
  beforeAll(async () => void (subject = await startSubject(name, true)))
  afterAll(() => subject.close())

  it("shows the editor what the agent alone does", async () => {
    const alone = await startSubject(name, false)
    const { commands, ...expected } = await framesOfTurn(alone).finally(() => alone.close())
    const actual = await framesOfTurn(subject)
    expect(expected.shown.map(({ method }) => method)).toContain("session/request_permission")
    expect({ ...actual, commands: undefined }).toEqual(expected)
    const underOwnNames = actual.commands.map((command) => ({ ...command, name: command.name.replace(/^agent:/, "") }))
    expect(underOwnNames).toEqual(expect.arrayContaining(commands))
    const { authMethods, agentInfo, agentCapabilities } = alone.introduction
    expect(subject.introduction).toMatchObject({ agentInfo, agentCapabilities })
    expect(subject.introduction.authMethods?.map(({ id }) => id)).toEqual(authMethods?.map(({ id }) => id))
  })

  it.runIf(name === "codex")("shows the cap in /status, and has the agent's own as /agent:status", async () => {
    const { editor } = subject
    const id = await subject.newSession()
    await editor.waitForUpdate(id, "available_commands_update", ({ availableCommands }) =>
      availableCommands.some((command) => command.name === "agent:status"),
    )
    await editor.prompt(id, "/budget 30m")
    await editor.prompt(id, "/status")
    const ours = editor.text(id)
    expect(ours).toMatch(/ends with the editor.*- Budget: /s)
    await editor.prompt(id, "/agent:status")
    expect(editor.text(id).slice(ours.length)).toMatch(/Model/)
  })

  it("takes a steer when the table says", async () => {
    const { editor, model } = subject
    const id = await subject.newSession()
    const hold = new Latch()
    const answer = editor.prompt(id, model.script([["Half.", { hold }]]).marker)
    await editor.waitForText(id, "Half.")
    const steer = model.script(() => "Steered.")
    await editor.prompt(id, `/steer ${steer.marker}`)
    if (cell("A steer is read", name) !== "at once") {
      await subject.roundTrip()
      expect(steer.requests).toEqual([])
      hold.open()
    }
    await answer
    expect(steer.requests).toHaveLength(1)
  })

  it("forks and rolls back as far as the table says, and advertises no more", async () => {
    const { editor, introduction } = subject
    const [forks, undoes] = [cell("Fork", name) !== "no", cell("`/undo`, `/redo`", name) === "yes"]
    const sessionId = await subject.newSession()
    await turn(subject, sessionId, "apple")
    await turn(subject, sessionId, "banana")
    const commands = editor.updates(sessionId, "available_commands_update").at(-1)!.availableCommands
    expect(!!introduction.agentCapabilities?.sessionCapabilities?.fork).toBe(forks)
    expect(editor.updates(sessionId, "cursor_update").length > 0).toBe(cell("Fork", name) === "at any turn")
    expect(JSON.stringify(introduction._meta).includes("sessionRewind")).toBe(undoes)
    expect(commands.some(({ description }) => description.startsWith("Take back the last turns"))).toBe(undoes)
    if (forks) {
      const fork = await editor.request<{ sessionId: string }>("session/fork", { sessionId, cwd: editor.cwd })
      expect(await turn(subject, fork.sessionId, "walnut")).toMatch(/apple script.*banana script.*walnut script/s)
    }
    if (undoes) await editor.prompt(sessionId, "/undo")
    const sent = await turn(subject, sessionId, "cherry")
    expect([/apple script/, /banana script/, /walnut script/].map((word) => word.test(sent))).toEqual([
      true,
      !undoes,
      false,
    ])
  })

  it.runIf(["codex", "opencode", "qwen"].includes(name))(
    "holds a Cancel in a gap of the agent's own goal",
    async () => {
      const id = await subject.newSession()
      // Codex answers the prompt after the goal's first round, and the others before it. A round that begins before
      // the wrapper has passed that answer on belongs to the prompt's turn, and keeps it open.
      const goal = endlessGoal(subject, id)
      await Promise.race([goal.answer, goal.hold.reached])
      subject.editor.cancel(id)
      await expectGoalToBeOver(subject, id, goal)
    },
  )

  it("takes over a session that the agent had alone, without the context that the agent has injected", async () => {
    const { editor } = subject
    const bare = new Editor(subject.agent.launch)
    await bare.initialize()
    const { sessionId } = await bare.newSession()
    await turn({ ...subject, editor: bare }, sessionId, "apple", "One.")
    await bare.close()
    await editor.loadSession(sessionId)
    expect(editor.text(sessionId, "user_message_chunk")).toMatch(/^apple script-\w+$/)
    expect(editor.text(sessionId)).toBe("One.")
    expect(await turn(subject, sessionId, "banana")).toMatch(/apple script.*One\./s)
  })

  it.each(Object.entries(checks))("%s", (_, check) => check(subject))
})
