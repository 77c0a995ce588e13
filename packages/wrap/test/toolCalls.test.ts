/** What a host that speaks no ACP is shown of an agent's tool calls, requests and plans. */
import { Sessions, Transcript, type Turn } from "@acp-lifetime/core"
import { Log } from "@acp-lifetime/e2e"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { scenario, wait } from "./support.ts"

scenario("a call is put together from its updates, live and in a replay", function* (world) {
  const sessions = yield* Sessions.Sessions
  const { id } = yield* sessions.create({ directory: process.cwd() })
  const log = new Log<Turn.Update>()
  const session = yield* sessions.attach(id, { onUpdate: (update) => Effect.sync(() => log.push(update)) })
  const turn = yield* session.submit({ content: "Go" })
  const open = yield* world.nextPrompt
  const begin = (toolCallId: string, fields: object) =>
    open.update({ sessionUpdate: "tool_call", toolCallId, ...fields })
  const change = (toolCallId: string, fields: object) =>
    open.update({ sessionUpdate: "tool_call_update", toolCallId, ...fields })

  const plan = [{ content: "Look", priority: "high", status: "pending" }]
  open.update({ sessionUpdate: "plan", entries: plan })
  begin("run", { title: "make", kind: "execute", _meta: { terminal_info: { cwd: "/project" } } })
  change("run", { title: null, _meta: { terminal_output_delta: { data: "one " } } })
  change("run", { _meta: { terminal_output: { data: "two" } } })
  change("run", { status: "completed", _meta: { terminal_exit: { exit_code: 2 } } })
  const said = { type: "content", content: { type: "text", text: "Switched" } }
  begin("mode", { title: "Plan", kind: "switch_mode", status: "completed", content: [said] })
  const diff = { path: "/project/a.txt", oldText: null, newText: "new" }
  begin("edit", { title: "Write a.txt", kind: "edit", content: [{ type: "diff", ...diff }] })
  const asking = open.run.request("session/request_permission", {
    sessionId: open.sessionId,
    toolCall: { toolCallId: "edit" },
    options: [{ optionId: "yes", name: "Yes", kind: "allow_once" }],
  })
  const request = (yield* wait(
    log.waitFor(({ _tag }) => _tag === "PermissionAsked"),
  )) as Turn.UpdateOf<"PermissionAsked">
  const edit = { kind: "edit", title: "Write a.txt", locations: [diff.path], diffs: [diff] }
  expect(request.view).toMatchObject(edit)
  yield* Effect.andThen(session.answer(request.requestId, { _tag: "Permission", decision: "once" }), wait(asking))
  change("edit", { status: "completed", content: [] })
  open.end()
  yield* turn.result

  const shown = () => log.entries.reduce(Transcript.reduce, Transcript.empty).turns
  const live = shown()
  expect(live).toMatchObject([
    {
      plan,
      items: [
        { _tag: "Prompt" },
        { kind: "execute", title: "make", locations: ["/project"], output: "one two", exitCode: 2, status: "failed" },
        { kind: "other", title: "Plan", output: "Switched", status: "completed" },
        { ...edit, status: "completed" },
      ],
    },
  ])
  yield* session.replay
  expect(shown()).toEqual(live)
})
