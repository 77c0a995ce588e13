import { describe, expect, it } from "vitest"
import { apiKey, choose, Latch, scriptedTitle, unanswered } from "../../src/index.ts"
import { writePlugin } from "./plugin.ts"
import { expectWorking, first, nth, question, shell, shown, subagent, useRig } from "./support.ts"

const rig = useRig(writePlugin)

const allowedShell = ["shell: pending", "shell: in_progress", "session/request_permission", "shell: completed"]
const calledSubagent = ["subagent: pending", "subagent: in_progress"]
const summary = "## Objective\nSay hello."
const succeeded = "session.execution.succeeded"

/** The next request from the agent, after frame `from`. */
const asked = (method: string, from: number) => rig.editor.waitFor((frame) => frame.method === method, from)

/** Returns once the agent has caught up with the session after `cut`. A new title shows that, as it follows the rest. */
async function resynced(sessionId: string, cut: Promise<void> | void): Promise<void> {
  await cut
  const title = `Title ${rig.editor.frames.length}`
  await rig.server.api("PATCH", `/api/session/${sessionId}`, { title })
  await rig.editor.waitForUpdate(sessionId, "session_info_update", (update) => update.title === title)
}

describe("a cut in the middle of a text", () => {
  it.each([
    { kind: "message", chunk: (text: string) => text, delta: "session.text.delta" },
    { kind: "thought", chunk: (reasoning: string) => ({ reasoning }), delta: "session.reasoning.delta" },
  ])("gives the rest of a $kind once, before what follows it", async ({ kind, chunk, delta }) => {
    const { editor, model } = rig
    const [before, after] = [new Latch(), new Latch()]
    const tail = kind === "thought" ? ["Said."] : []
    const reply = [chunk("é one "), { hold: before }, chunk("🙂 two "), { hold: after }, chunk("three"), ...tail]
    const script = model.script([[...reply, shell("echo hi")], "Done."])
    const sessionId = await rig.session()
    const gap = rig.lose(nth(2, delta, sessionId))
    const response = editor.prompt(sessionId, script.marker)
    await rig.events.waitFor(first(delta, sessionId))
    before.open()
    await resynced(sessionId, gap)
    after.open()

    expect(await response).toMatchObject({ stopReason: "end_turn" })
    const texts = [`${kind}: é one 🙂 two three`, ...tail.map((text) => `message: ${text}`)]
    expect(shown(editor, sessionId)).toEqual([...texts, ...allowedShell, "message: Done."])
  })

  it("repeats nothing that both the snapshot and the new stream hold", async () => {
    const { editor, model, proxy } = rig
    const hold = new Latch()
    const script = model.script([["One ", { hold }, "two.", shell("echo hi")], "Done."])
    const sessionId = await rig.session()
    const response = editor.prompt(sessionId, script.marker)
    await editor.waitForText(sessionId, "One ")
    const snapshot = proxy.hold(new RegExp(`GET .*/${sessionId}$`), "request")
    proxy.cut()
    await snapshot.reached
    hold.open()
    await rig.events.waitFor(first("permission.asked", sessionId))
    snapshot.release()

    expect(await response).toMatchObject({ stopReason: "end_turn" })
    expect(shown(editor, sessionId)).toEqual(["message: One two.", ...allowedShell, "message: Done."])
  })

  it("keeps the order of a step that began between the new stream and the snapshot", async () => {
    const { editor, model, proxy } = rig
    const hold = new Latch()
    const script = model.script([["One ", { hold }, "two.", shell("echo hi")], "Done."])
    const sessionId = await rig.session()
    const snapshot = proxy.hold(new RegExp(`GET .*/${sessionId}/message`), "request")
    const newStream = proxy.hold(/GET .*\/event/, "request")
    proxy.cut()
    await newStream.reached
    // Only a session that has changed during the gap is read.
    await rig.server.api("PATCH", `/api/session/${sessionId}`, { title: "Changed" })
    newStream.release()
    await snapshot.reached
    const response = editor.prompt(sessionId, script.marker)
    await rig.events.waitFor(first("session.text.delta", sessionId))
    await resynced(sessionId, snapshot.release())
    hold.open()

    expect(await response).toMatchObject({ stopReason: "end_turn" })
    expect(shown(editor, sessionId)).toEqual(["message: One two.", ...allowedShell, "message: Done."])
  })

  it("loses nothing when the stream and the snapshot both break again while it catches up", async () => {
    const { editor, model, proxy } = rig
    const hold = new Latch()
    const script = model.script([["One ", { hold }, "two."]])
    const sessionId = await rig.session()
    const response = editor.prompt(sessionId, script.marker)
    await editor.waitForText(sessionId, "One ")
    const snapshot = proxy.hold(new RegExp(`GET .*/${sessionId}/message`), "reply")
    proxy.cut()
    await snapshot.reached
    const gap = rig.lose(first("session.text.delta", sessionId), first(succeeded, sessionId))
    hold.open()
    await gap
    snapshot.cut()

    expect(await response).toMatchObject({ stopReason: "end_turn" })
    expect(shown(editor, sessionId)).toEqual(["message: One two."])
  })
})

describe("a gap over the end of a turn", () => {
  it("gives a turn that was lost whole, with its usage and title", async () => {
    const { editor, model } = rig
    const script = model.script([["All of it.", { usage: { input: 7, output: 3 } }]])
    const sessionId = await rig.session()
    void rig.lose(first("session.inbox.enqueued", sessionId), first(succeeded, sessionId))
    expect(await editor.prompt(sessionId, script.marker)).toMatchObject({
      stopReason: "end_turn",
      usage: { inputTokens: 7, outputTokens: 3 },
    })
    expect(shown(editor, sessionId)).toEqual(["message: All of it."])
    await editor.waitForUpdate(sessionId, "session_info_update", ({ title }) => title === scriptedTitle)
    await expectWorking(editor, model, sessionId)
  })

  it("gives a failure as a failure, without the provider's key", async () => {
    const { editor, model } = rig
    const script = model.script([{ status: 400, body: { error: { message: `No such model for ${apiKey}` } } }])
    const sessionId = await rig.session()
    void rig.lose(first("session.step.started", sessionId), first("session.execution.failed", sessionId))
    await expect(editor.prompt(sessionId, script.marker)).rejects.toThrow("No such model")
    expect(JSON.stringify(editor.frames)).not.toContain(apiKey)
    await expectWorking(editor, model, sessionId)
  })

  it("gives both parts of a reply that the provider broke off and OpenCode retried", async () => {
    const hold = new Latch()
    const script = rig.model.script([["Broken", { hold }, { cut: true }], "Retried."])
    const sessionId = await rig.session()
    void rig.lose(first("session.text.delta", sessionId), first("session.retry.scheduled", sessionId))
    void rig.events.waitFor(first("session.text.delta", sessionId)).then(() => hold.open())
    expect(await rig.editor.prompt(sessionId, script.marker)).toMatchObject({ stopReason: "end_turn" })
    expect(shown(rig.editor, sessionId)).toEqual(["message: Broken", "message: Retried."])
  })

  it("gives a refusal as a refusal", async () => {
    const script = rig.model.script([["Well", { finish: "content_filter" }]])
    const sessionId = await rig.session()
    void rig.lose(first("session.step.started", sessionId), first("session.execution.failed", sessionId))
    expect(await rig.editor.prompt(sessionId, script.marker)).toMatchObject({ stopReason: "refusal" })
    expect(shown(rig.editor, sessionId)).toEqual(["message: Well"])
  })

  it("gives another client's interrupt as cancelled, with the text so far", async () => {
    const { editor, model } = rig
    const script = model.script([["So far", { hold: new Latch() }]])
    const sessionId = await rig.session()
    void rig.lose(first("session.text.delta", sessionId), first("session.execution.interrupted", sessionId))
    const response = editor.prompt(sessionId, script.marker)
    await rig.events.waitFor(first("session.text.delta", sessionId))
    await rig.server.api("POST", `/api/session/${sessionId}/interrupt`)
    expect(await response).toMatchObject({ stopReason: "cancelled" })
    expect(shown(editor, sessionId)).toEqual(["message: So far"])
  })

  it("gives a rejected permission as cancelled", async () => {
    const { editor, model } = rig
    const script = model.script([shell("echo no")])
    const sessionId = await rig.session()
    editor.onPermission(choose("reject_once"))
    void rig.lose(first("permission.replied", sessionId), first(succeeded, sessionId))
    expect(await editor.prompt(sessionId, script.marker)).toMatchObject({ stopReason: "cancelled" })
    expect(shown(editor, sessionId)).toEqual([...allowedShell.slice(0, -1), "shell: failed"])
    await expectWorking(editor, model, sessionId)
  })

  it("answers a Cancel although the stream stays silent, and catches up for the next prompt", async () => {
    const { editor, model, proxy } = rig
    const script = model.script([["Unseen", { hold: new Latch() }]])
    const sessionId = await rig.session()
    const silent = proxy.silence(first("session.text.delta", sessionId))
    const response = editor.prompt(sessionId, script.marker)
    await silent
    editor.cancel(sessionId)
    expect(await response).toMatchObject({ stopReason: "cancelled" })
    expect(await script.requests[0]?.outcome).toBe("aborted")
    await resynced(sessionId, proxy.cut())
    await expectWorking(editor, model, sessionId)
  })

  it("ends the turn of a session that was deleted", async () => {
    const script = rig.model.script([["Gone", { hold: new Latch() }]])
    const sessionId = await rig.session()
    void rig.lose(first("session.text.delta", sessionId), first("session.deleted", sessionId))
    const response = rig.editor.prompt(sessionId, script.marker)
    await rig.events.waitFor(first("session.text.delta", sessionId))
    await rig.server.api("DELETE", `/api/session/${sessionId}`)
    expect(await response).toMatchObject({ stopReason: "cancelled" })
  })
})

describe("a gap across the cycles of a command", () => {
  it.each([
    { from: 1, until: 2 },
    { from: 1, until: 3 },
    { from: 2, until: 3 },
  ])("gives cycles $from to $until once", async ({ from, until }) => {
    const script = rig.model.script(["First.", "Second.", "Third."])
    const sessionId = await rig.session()
    void rig.lose(nth(from, "session.inbox.enqueued", sessionId), nth(until - from + 1, succeeded, sessionId))
    const response = await rig.editor.prompt(sessionId, `/thrice ${script.marker}`)
    expect(response).toMatchObject({ stopReason: "end_turn", usage: { totalTokens: 45 } })
    expect(shown(rig.editor, sessionId)).toEqual(["message: First.", "message: Second.", "message: Third."])
  })

  it("gives the outcome of the last cycle", async () => {
    const script = rig.model.script(["First.", "Second.", { status: 402 }])
    const sessionId = await rig.session()
    void rig.lose(first("session.text.delta", sessionId), first("session.execution.failed", sessionId))
    await expect(rig.editor.prompt(sessionId, `/thrice ${script.marker}`)).rejects.toThrow("Scripted failure 402")
    expect(shown(rig.editor, sessionId)).toEqual(["message: First.", "message: Second."])
  })

  it.each(["session.inbox.enqueued", "session.compaction.delta"])(
    "gives a compaction once, from its %s",
    async (from) => {
      const { editor, model } = rig
      const sessionId = await rig.session()
      await expectWorking(editor, model, sessionId)
      const compacting = model.script([summary], {
        when: ({ body }): boolean => !!body.tools && compacting.requests.length === 0,
      })
      void rig.lose(first(from, sessionId), first(succeeded, sessionId))
      expect(await editor.prompt(sessionId, "/compact")).toMatchObject({ stopReason: "end_turn" })
      expect(editor.updates(sessionId, "compaction_update")).toMatchObject([
        { status: "in_progress" },
        { status: "completed", summary: [{ text: summary }] },
      ])
    },
  )

  it("gives a steer's reply inside its turn", async () => {
    const { editor, model } = rig
    const hold = new Latch()
    const script = model.script([["First.", { hold }], "Steered."])
    const sessionId = await rig.session()
    const response = editor.prompt(sessionId, script.marker)
    await editor.waitForText(sessionId, "First.")
    void rig.lose(first("session.inbox.enqueued", sessionId), first(succeeded, sessionId))
    await editor.request("_session/steering", { sessionId, prompt: [{ type: "text", text: "Turn left" }] })
    hold.open()
    expect(await response).toMatchObject({ stopReason: "end_turn" })
    expect(shown(editor, sessionId)).toEqual(["message: First.", "message: Steered."])
  })
})

describe.each([
  { name: "shell", call: shell("echo hi"), method: "session/request_permission", event: "permission.asked" },
  { name: "question", call: question, method: "elicitation/create", event: "form.created" },
])("an open $method", ({ name, call, method, event }) => {
  const expected = [`${name}: pending`, `${name}: in_progress`, method, `${name}: completed`, "message: Done."]

  async function ask() {
    const { editor, model } = rig
    editor.handle(method, unanswered)
    const sessionId = await rig.session()
    const from = editor.frames.length
    const response = editor.prompt(sessionId, model.script([call, "Done."]).marker)
    return { sessionId, response, request: await asked(method, from) }
  }

  it("is not asked again after a cut, and its answer still counts", async () => {
    const { sessionId, response, request } = await ask()
    await resynced(sessionId, rig.proxy.cut())
    const result = { outcome: { outcome: "selected", optionId: "once" }, action: "accept", content: { q0: "Red" } }
    rig.editor.send({ id: request.id ?? null, result })
    expect(await response).toMatchObject({ stopReason: "end_turn" })
    expect(shown(rig.editor, sessionId)).toEqual(expected)
  })

  it("is withdrawn if another client answered it during the gap", async () => {
    const { sessionId, response, request } = await ask()
    const { data } = await rig.events.waitFor(first(event, sessionId))
    const { id } = (data.form ?? data) as { id: string }
    void rig.lose(({ type }) => type.endsWith(".replied"), first(succeeded, sessionId))
    const path = `/api/session/${sessionId}/${event.split(".")[0]}/${id}/reply`
    await rig.server.api("POST", path, { decision: "once", answer: { q0: "Red" } })
    expect(await response).toMatchObject({ stopReason: "end_turn" })
    expect(await asked("$/cancel_request", request.index)).toMatchObject({ params: { requestId: request.id } })
    expect(shown(rig.editor, sessionId)).toEqual(expected)
  })
})

describe("a subagent", () => {
  it("that began and ended in a gap is shown inside its call", async () => {
    const { editor, model } = rig
    const child = model.script(["Child."])
    const script = model.script([subagent(child.marker), "Parent."])
    const sessionId = await rig.session()
    void rig.lose(first("session.step.started", sessionId), first(succeeded, sessionId))
    expect(await editor.prompt(sessionId, script.marker)).toMatchObject({ stopReason: "end_turn" })
    expect(shown(editor, sessionId)).toEqual([
      ...calledSubagent,
      "message: Child.",
      "subagent: completed",
      "message: Parent.",
    ])
  })

  it("that began in a gap has its calls closed before a cancelled turn is answered", async () => {
    const { editor, model, proxy } = rig
    editor.onPermission(unanswered)
    const child = model.script([shell("echo hi")])
    const sessionId = await rig.session()
    const from = editor.frames.length
    void rig.lose(first("session.step.started", sessionId), first("permission.asked"))
    const response = editor.prompt(sessionId, model.script([subagent(child.marker)]).marker)
    await asked("session/request_permission", from)
    // The end of a child may follow that of its parent. Here it never comes.
    proxy.rewrite(({ data }) => (data.sessionID !== undefined && data.sessionID !== sessionId ? [] : undefined))
    editor.cancel(sessionId)
    expect(await response).toMatchObject({ stopReason: "cancelled" })
    expect(shown(editor, sessionId).slice(-2).toSorted()).toEqual(["shell: failed", "subagent: failed"])
  })

  it("that has ended is not shown again after a load and a cut", async () => {
    const { editor, model } = rig
    const hold = new Latch()
    const script = model.script([subagent(model.script(["Child."]).marker), ["Parent", { hold }, "."]])
    const sessionId = await rig.session()
    const response = editor.prompt(sessionId, script.marker)
    await editor.waitForText(sessionId, "Parent")
    await editor.loadSession(sessionId)
    const from = editor.frames.length
    await resynced(sessionId, rig.proxy.cut())
    hold.open()
    await response
    // The load has shown the reply so far.
    expect(shown(editor, sessionId, from)).toEqual(["message: ."])
  })

  it("that an earlier agent started shows only its new work", async () => {
    const { editor, model } = rig
    const child = model.script(["Old work.", "New work."])
    const sessionId = await rig.session()
    await editor.prompt(sessionId, model.script([subagent(child.marker), "Parent."]).marker)
    const created = await rig.events.waitFor(({ data }) => data.parentID === sessionId)
    await editor.request("session/close", { sessionId })
    await editor.loadSession(sessionId)

    const from = editor.frames.length
    const again = { tool: "subagent", input: { ...subagent(child.marker).input, sessionID: created.data.sessionID } }
    void rig.lose(first("session.step.started", sessionId), first(succeeded, sessionId))
    await editor.prompt(sessionId, model.script([again, "Again."]).marker)
    expect(shown(editor, sessionId, from)).toEqual([
      ...calledSubagent,
      "message: New work.",
      "subagent: completed",
      "message: Again.",
    ])
  })

  it("in the background that starts and ends in a gap, after its call has ended, is shown", async () => {
    const { editor, model, proxy } = rig
    const hold = new Latch()
    const child = model.script([[{ hold }, "Child."]])
    const sessionId = await rig.session()
    // On a busy machine the stream is cut when it has shown the child's prompt, and not yet its cycle.
    proxy.rewrite(({ type, data }) =>
      data.sessionID !== sessionId && /execution|step|delivered/.test(type) ? [] : undefined,
    )
    await editor.prompt(sessionId, model.script([subagent(child.marker, true), "Started.", "Reported."]).marker)
    const from = editor.frames.length
    const gap = rig.lose(first("session.text.started"), first(succeeded, sessionId))
    hold.open()
    await resynced(sessionId, gap)
    expect(shown(editor, sessionId, from)).toEqual(["message: Child.", "message: Reported."])
  })

  it("in the background that reports in a gap wakes the session once", async () => {
    const { editor, model } = rig
    const hold = new Latch()
    const child = model.script([[{ hold }, "Child."]])
    const sessionId = await rig.session()
    await editor.prompt(sessionId, model.script([subagent(child.marker, true), "Started.", "Reported."]).marker)
    await hold.reached
    const from = editor.frames.length
    const gap = rig.lose(first("session.text.started"), first(succeeded, sessionId))
    hold.open()
    await resynced(sessionId, gap)
    expect(shown(editor, sessionId, from)).toEqual(["message: Child.", "message: Reported."])
  })
})

describe("an event that is not understood", () => {
  const secret = "sk-not-for-logs"
  const frame = (type: unknown, data: unknown): string => JSON.stringify({ id: "evt_1", created: 1, type, data })

  it("is skipped, and logged once without its content", async () => {
    const { editor, model, proxy } = rig
    const sessionId = await rig.session()
    const odd = [
      frame("session.teleported", { sessionID: sessionId, secret }),
      frame("session.tool.progress", { sessionID: sessionId, metadata: secret }),
      frame(`with a key ${secret}`, {}),
      frame(7, secret),
      `{"type": "session.text.delta", "secret": "${secret}`,
      "null",
    ]
    proxy.rewrite((event) => (event.type.startsWith("session.") ? [...odd, JSON.stringify(event)] : undefined))
    await expectWorking(editor, model, sessionId)
    await expectWorking(editor, model, sessionId)
    const log = editor.process.stderr()
    expect(log.match(/unknown type: session\.teleported/g)).toHaveLength(1)
    expect(log.match(/unknown shape: session\.tool\.progress/g)).toHaveLength(1)
    expect(log).not.toContain(secret)
  })

  it.each(["session.execution.succeeded", "session.inbox.delivered", "permission.asked", "session.tool.success"])(
    "leaves no turn waiting for a %s",
    async (type) => {
      const { editor, model, proxy } = rig
      proxy.rewrite((event) => (event.type === type ? [frame(type, { renamed: event.data })] : undefined))
      const sessionId = await rig.session()
      const response = await editor.prompt(sessionId, model.script([shell("echo hi"), "Done."]).marker)
      expect(response).toMatchObject({ stopReason: "end_turn" })
      expect(shown(editor, sessionId)).toEqual([...allowedShell, "message: Done."])
    },
  )

  it.each(["first", "second"])("leaves no hole in a text, the %s time", async () => {
    const { editor, model, proxy } = rig
    const holds = [new Latch(), new Latch(), new Latch()] as const
    const script = model.script([
      ["One ", { hold: holds[0] }, "two ", { hold: holds[1] }, "three ", { hold: holds[2] }, "four."],
    ])
    const sessionId = await rig.session()
    proxy.rewrite(({ type, data }) => (data.delta === "two " ? [frame(type, { ...data, delta: 2 })] : undefined))
    const response = editor.prompt(sessionId, script.marker)
    for (const [index, hold] of holds.entries()) {
      await rig.events.waitFor(nth(index + 1, "session.text.delta", sessionId))
      hold.open()
    }
    await response
    expect(shown(editor, sessionId)).toEqual(["message: One two three four."])
  })
})
