/** What a session's lifetime should be, whichever agent is behind it. Each name is a row of a table in docs/reference/agents.md. */
import { setTimeout } from "node:timers/promises"
import { expect } from "vitest"
import { choose, Latch, unanswered, updateOf } from "../src/index.ts"
import { conversation, type Subject } from "./subject.ts"

const endTurn = { stopReason: "end_turn" }
const cancelled = { stopReason: "cancelled" }
const words = (text: string) => [{ type: "text", text }]

/** Runs a turn whose reply is `text`, and returns the conversation that the model was sent. */
export async function turn({ editor, model }: Subject, sessionId: string, prompt: string, text = "Done.") {
  const script = model.script(() => text)
  expect(await editor.prompt(sessionId, `${prompt} ${script.marker}`)).toMatchObject(endTurn)
  return conversation(await script.request())
}

/** Starts a turn, and returns when the model waits in the middle of its reply. */
async function heldTurn(subject: Subject, sessionId: string, ...rest: Array<ReturnType<Subject["guardedShell"]>>) {
  const hold = new Latch()
  const script = subject.model.script((_, index) => (index === 0 ? ["First half.", { hold }, ...rest] : "First end."))
  const answer = subject.editor.prompt(sessionId, `banana ${script.marker}`)
  await subject.editor.waitForText(sessionId, "First half.")
  return { hold, script, answer }
}

/** Sets a goal that is never met, and holds a round of it. For Codex that is the second, the first with no prompt open. */
export function endlessGoal({ name, model, editor }: Subject, sessionId: string) {
  const hold = new Latch()
  const heldFrom = name === "codex" ? 1 : 0
  const objective = `climb-${crypto.randomUUID()}`
  const isAbout = (request: Parameters<typeof conversation>[0]) => conversation(request).includes(objective)
  const isSideRequest = (request: Parameters<typeof conversation>[0]) =>
    !request.body.tools?.length || request.last.includes("[SUGGESTION MODE")
  const calls = model.script((_, index) => (index < heldFrom ? "Round." : ["Round.", { hold }]), {
    when: (request) => isAbout(request) && !isSideRequest(request),
  })
  model.script(() => '{"ok":false,"reason":"Go on."}', {
    when: (request) => isAbout(request) && conversation(request).includes("stopping condition been satisfied"),
  })
  model.script(() => JSON.stringify({ verdict: "continue", reason: "Not yet", next_step: "Go on" }), {
    when: (request) => isAbout(request) && request.last.includes('"verdict"'),
  })
  return { objective, hold, calls, rounds: heldFrom + 1, answer: editor.prompt(sessionId, `/goal ${objective}`) }
}

/** A round that was under way may finish. From then on the model is called for the user's prompts alone. */
export async function expectGoalToBeOver({ editor }: Subject, sessionId: string, goal: ReturnType<typeof endlessGoal>) {
  await goal.answer
  goal.hold.open()
  // Gemini forgets a round that the Cancel has cut off, so each prompt names the objective to reach the goal's script.
  const prompt = (text: string) => editor.prompt(sessionId, `${text} ${goal.objective}`)
  expect(await prompt("one")).toMatchObject(endTurn)
  const before = goal.calls.requests.length
  for (const text of ["two", "three", "four"]) expect(await prompt(text)).toMatchObject(endTurn)
  // A goal that is still active starts a round about as long after a turn as a new session takes. No frame says that
  // none will come, so only time can show it.
  await editor.newSession()
  await Promise.race([goal.calls.request(before + 3), setTimeout(1000)])
  expect(goal.calls.requests).toHaveLength(before + 3)
  // A goal that went on may have ended by itself meanwhile, for lack of progress.
  expect(before).toBeLessThanOrEqual(goal.rounds + 1)
}

/** The checks that end the agent's process come last. */
export const checks: Record<string, (subject: Subject) => Promise<void>> = {
  async "A second prompt waits for its own turn, and Cancel drops it"(subject) {
    const { editor, model } = subject
    editor.onPermission(choose("allow_once"))
    const id = await subject.newSession()
    const first = await heldTurn(subject, id, subject.guardedShell())
    const second = model.script(() => "Second.")
    const secondAnswer = editor.prompt(id, second.marker)
    await subject.roundTrip()
    first.hold.open()
    expect(await Promise.all([first.answer, secondAnswer])).toMatchObject([endTurn, endTurn])
    expect(editor.text(id)).toBe("First half.First end.Second.")

    const other = await subject.newSession()
    const held = await heldTurn(subject, other)
    const dropped = model.script(() => "Never.")
    const droppedAnswer = editor.prompt(other, dropped.marker)
    await subject.roundTrip()
    editor.cancel(other)
    expect(await Promise.all([held.answer, droppedAnswer])).toMatchObject([cancelled, cancelled])
    expect(dropped.requests).toEqual([])
  },

  async "A steer reaches the model within the turn"(subject) {
    const { editor, model } = subject
    const sessionId = await subject.newSession()
    const { hold, answer } = await heldTurn(subject, sessionId)
    const steer = model.script(() => "Steered.")
    const steered = await editor.request("_session/steering", { sessionId, prompt: words(steer.marker) })
    expect(steered).toMatchObject({ outcome: "injected" })
    hold.open()
    expect(await answer).toMatchObject(endTurn)
    expect(editor.text(sessionId)).toBe("First half.Steered.")
    expect(steer.requests).toHaveLength(1)
  },

  async "Cancel closes a running tool call"(subject) {
    const { editor, model, agent } = subject
    editor.onPermission(choose("allow_once"))
    const id = await subject.newSession()
    const started = `${agent.sandbox.project}/${crypto.randomUUID()}`
    const answer = editor.prompt(id, model.script([agent.shell(`touch ${started} && tail -f ${started}`)]).marker)
    await expect.poll(() => process.getBuiltinModule("node:fs").existsSync(started)).toBe(true)
    editor.cancel(id)
    expect(await answer).toMatchObject(cancelled)
    const before = editor.frames.slice(0, (await editor.responseTo(answer)).index).map((frame) => updateOf(frame, id))
    const statuses = before.flatMap((update) => (update && "toolCallId" in update && update.status) || [])
    expect(statuses.at(-1)).toBeOneOf(["failed", "completed"])
  },

  async "Cancel withdraws a permission request"(subject) {
    const { editor, model } = subject
    editor.onPermission(unanswered)
    const id = await subject.newSession()
    const from = editor.frames.length
    const answer = editor.prompt(id, model.script([subject.guardedShell()]).marker)
    const request = await editor.waitFor(({ method }) => method === "session/request_permission", from)
    editor.cancel(id)
    await editor.waitFor(
      ({ method, params }) => method === "$/cancel_request" && Object(params).requestId === request.id,
      from,
    )
    expect(await answer).toMatchObject(cancelled)
  },

  async "A fork at a turn leaves that turn out, or is refused"(subject) {
    const { editor } = subject
    const sessionId = await subject.newSession()
    await turn(subject, sessionId, "apple")
    // Some agents announce a cursor after each turn too, so this is the last one before the reply begins.
    const { hold, answer } = await heldTurn(subject, sessionId)
    const cursorId = editor.updates(sessionId, "cursor_update").findLast((each) => each.capabilities?.fork)?.cursorId
    hold.open()
    await answer
    const fork = await editor
      .request<{ sessionId: string }>("session/fork", {
        sessionId,
        cwd: editor.cwd,
        mcpServers: [],
        cursorId: cursorId ?? "x",
      })
      .catch((error) => {
        expect(cursorId ?? error.code).toBeOneOf([-32601, -32602])
      })
    if (!fork) return
    await editor.request("session/resume", { sessionId: fork.sessionId, cwd: editor.cwd, mcpServers: [] })
    const sent = await turn(subject, fork.sessionId, "cherry")
    expect(sent).toMatch(/apple script.*cherry script/s)
    expect(sent).not.toContain("banana script")
  },

  async "Cancel stops a `/goal` for good"(subject) {
    const id = await subject.newSession()
    await subject.editor.waitForUpdate(id, "available_commands_update", ({ availableCommands }) =>
      availableCommands.some(({ name }) => name === "goal"),
    )
    const goal = endlessGoal(subject, id)
    await goal.hold.reached
    subject.editor.cancel(id)
    // Claude may answer the prompt before its child process has heard of the Cancel, so the round is held until the agent
    // hangs up on it. OpenCode never does.
    if (subject.name !== "opencode") expect(await goal.calls.requests.at(-1)!.outcome).toBe("aborted")
    await expectGoalToBeOver(subject, id, goal)
  },

  async "A load after a restart shows the conversation as it was"(subject) {
    const id = await subject.newSession()
    await turn(subject, id, "apple", "One.")
    const { answer } = await heldTurn(subject, id)
    subject.editor.cancel(id)
    await answer
    const typed = subject.editor.frames.flatMap(({ method, params }) =>
      method === "session/prompt" && Object(params).sessionId === id ? [Object(params).prompt[0].text] : [],
    )
    await subject.restart()
    await subject.editor.loadSession(id)
    expect(subject.editor.text(id, "user_message_chunk")).toBe(typed.join(""))
    // Only the wrapper adds the line about the stop.
    expect(subject.editor.text(id)).toMatch(/^One\.First half\.(The turn was stopped\.\n\n)?$/)
    expect(await turn(subject, id, "cherry")).toMatch(/apple script.*One\..*cherry script/s)
  },

  async "A crash fails one prompt, and the next one has the history"(subject) {
    const id = await subject.newSession()
    await turn(subject, id, "apple", "One.")
    const { answer, script } = await heldTurn(subject, id)
    subject.killAgent()
    await expect(answer).rejects.toMatchObject({ code: -32603, message: expect.stringContaining("SIGKILL") })
    expect(await script.requests[0]!.outcome).toBe("aborted")
    expect(await turn(subject, id, "cherry", "Two.")).toMatch(/apple script.*One\..*cherry script/s)
    expect(subject.editor.text(id)).toBe("One.First half.Two.")
  },
}
