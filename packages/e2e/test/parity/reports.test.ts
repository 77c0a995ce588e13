/** Faults that people have reported against ACP agents, each as a scenario that must end well. */
import { existsSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { choose, Latch } from "../../src/index.ts"
import { useJoined } from "./joined.ts"
import { turn } from "./pair.ts"
import { screenOf } from "./screen.ts"
import { ask, gatedJob, nestedSubagents, ofType, permissions, question, said, shell, subagent } from "./scripts.ts"

const joined = useJoined({ config: nestedSubagents, permissions: [ask("shell", "touch *")] })

const shown = (sessionId: string) =>
  screenOf(joined.editor.frames).find((thread) => thread.sessionId === sessionId)?.items ?? []
const exists = (name: string) => existsSync(join(joined.sandbox.project, name))

it("anomalyco/opencode#24494: a provider's failure is an error, not a blank turn, and the next prompt works", async () => {
  const { sessionId, answer } = await turn(joined, [
    { status: 400, body: { error: { message: "The model is retired" } } },
  ])
  expect(answer).toEqual({ code: -32603, message: "Internal error: The model is retired" })
  expect((await turn(joined, ["Recovered"], sessionId)).answer).toMatchObject({ stopReason: "end_turn" })
  expect(said(shown(sessionId))).toEqual(["Recovered"])
})

it("anomalyco/opencode#17920: a question does not hang the turn, with forms or without", async () => {
  const { model } = joined
  await using editor = await joined.connect({ elicitation: { form: {} } })
  editor.onElicitation(() => ({ action: "accept", content: { q0: "Blue" } }))
  expect((await turn({ editor, model }, [question, "Painted"])).answer).toMatchObject({ stopReason: "end_turn" })
  expect(model.requests.at(-1)?.last).toContain("Blue")

  expect((await turn(joined, [question, "Guessed"])).answer).toMatchObject({ stopReason: "end_turn" })
  expect(model.requests.at(-1)?.last).toContain("Continue without an answer")
})

it("anomalyco/opencode#25899: Cancel in a long command closes the call and answers cancelled, with no zero usage", async () => {
  const { editor, events } = joined
  const { sessionId } = await editor.newSession()
  const from = events.entries.length
  const running = turn(joined, [[shell("sleep 60"), { usage: { input: 0, output: 0 } }]], sessionId)
  await events.waitFor(({ type }) => type === "shell.created", from)
  editor.cancel(sessionId)
  expect((await running).answer).toEqual({ stopReason: "cancelled", _meta: {} })
  expect(shown(sessionId)).toMatchObject([{ title: "sleep 60", status: "failed" }])
  expect(editor.updates(sessionId, "usage_update")).toEqual([])
  await expect.poll(() => joined.server.api("GET", "/api/shell"), { timeout: 20_000 }).toMatchObject({ data: [] })
})

it("pingdotgg/t3code#16759: a background subagent survives Cancel, and is stopped by close", async () => {
  const { editor, model, server } = joined
  const [child, parent] = [new Latch(), new Latch()]
  const { sessionId } = await editor.newSession()
  const start = subagent(model, "Child", [[{ hold: child }, "Still working", { hold: new Latch() }]], {
    background: true,
  })
  const running = turn(joined, [start, { hold: parent }], sessionId)
  await Promise.all([child.reached, parent.reached])
  editor.cancel(sessionId)
  expect((await running).answer).toMatchObject({ stopReason: "cancelled" })

  child.open()
  await editor.waitForText(sessionId, "Still working")
  const calls = model.requests.length
  await editor.request("session/close", { sessionId })
  expect(await Promise.all(model.requests.slice(-2).map(({ outcome }) => outcome))).toEqual(["aborted", "aborted"])
  await expect.poll(() => server.api("GET", "/api/session/active"), { timeout: 20_000 }).toEqual({ data: {} })
  expect(model.requests).toHaveLength(calls)
})

it("anomalyco/opencode#48232: the requests of a child and a grandchild arrive, and each answer takes effect", async () => {
  const { editor, model } = joined
  editor.onPermission((request, context) =>
    choose(request.toolCall.title === "touch allowed" ? "allow_once" : "reject_once")(request, context),
  )
  const grandchild = subagent(model, "Grandchild", [shell("touch rejected")])
  const child = subagent(model, "Child", [shell("touch allowed"), grandchild, "Child done"])
  const { sessionId, answer } = await turn(joined, [child, "Root done"])
  expect(permissions(shown(sessionId))).toHaveLength(2)
  expect([exists("allowed"), exists("rejected")]).toEqual([true, false])
  expect(answer).toMatchObject({ stopReason: "end_turn" })
  expect(ofType(shown(sessionId), "tool_call").map(({ status }) => status)).toEqual([
    "completed",
    "completed",
    "failed",
    "failed",
  ])
})

it("agentclientprotocol/claude-agent-acp#866: a background subagent's request after the turn is answerable", async () => {
  const { editor, model } = joined
  const hold = new Latch()
  editor.onPermission(choose("allow_once"))
  const child = subagent(model, "Child", [[{ hold }, shell("touch late")], "Child's result"], { background: true })
  const { sessionId, answer } = await turn(joined, [child, "Started", "Reported"])
  expect(answer).toMatchObject({ stopReason: "end_turn" })

  hold.open()
  await editor.waitForText(sessionId, "Reported")
  expect(permissions(shown(sessionId))).toMatchObject([{ toolCall: { title: "touch late" } }])
  expect(exists("late")).toBe(true)
  expect(said(shown(sessionId))).toEqual(["Started", "Child's result", "Reported"])
})

it("github/copilot-cli#4743: the reply that a background shell wakes arrives once, with its request", async () => {
  const { editor, sandbox } = joined
  const job = await gatedJob(sandbox)
  editor.onPermission(choose("allow_once"))
  const { sessionId, answer } = await turn(joined, [
    shell(job.command, { background: true }),
    "Started",
    shell("touch woken"),
    "Woken",
  ])
  expect(answer).toMatchObject({ stopReason: "end_turn" })

  await job.finish()
  await editor.waitForText(sessionId, "Woken")
  const next = await turn(joined, ["Next"], sessionId)
  expect(said(shown(sessionId))).toEqual(["Started", "Woken", "Next"])
  expect(permissions(shown(sessionId))).toHaveLength(1)
  expect(exists("woken")).toBe(true)
  expect(next.answer).toMatchObject({ stopReason: "end_turn" })
})
