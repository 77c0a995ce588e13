import { execFileSync } from "node:child_process"
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Backend, Content, type SessionEvent } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "@effect/vitest"
import { Context, Effect, Queue, Stream } from "effect"
import { Dice } from "../../../testing/test/schedules/dice.ts"
import { patchOf } from "../../src/internal/v2/patch.ts"
import { codeOf, kinds, open, pass, replay, scenario, settle, states } from "./support.ts"

type Shell = Backend.BackgroundShell & { output: string; exit?: { code?: number } }

const view = ({ name, input, result }: Backend.ToolCall): Backend.ToolView => ({
  title: typeof input.command === "string" ? input.command : name,
  kind: name === "shell" ? "execute" : "other",
  locations: ["/project"],
  input,
  content: result?.content ?? [],
  diffs: result?.metadata?.diff ? [result.metadata.diff as Backend.FileDiff] : [],
  shell: result && { output: Content.textOf(result.content), exitCode: result.metadata?.exit as number | undefined },
  backgroundShellId: result?.metadata?.shellId as string | undefined,
})

/** A session on a backend that has shells and subagents, which the test plays. */
const withBackground = Effect.fnUntraced(function* () {
  const scripted = yield* ScriptedBackend.ScriptedBackend
  const printed = yield* Queue.unbounded<string>()
  const shells = new Map<string, Shell>()
  let clock = 1000
  const endChild = (sessionId: string, outcome: SessionEvent.CycleOutcome) =>
    Effect.andThen(scripted.emit({ _tag: "CycleEnded", sessionId, at: ++clock, outcome }), settle)
  const services = Context.make(Backend.BackendTools, {
    view,
    preview: (_request, call) => Effect.succeed(view(call)),
    output: ({ name, input }) => (name === "shell" && input.command === "make" ? Stream.fromQueue(printed) : undefined),
  }).pipe(
    Context.add(Backend.BackendBackground, {
      shells: ({ id }) =>
        Effect.sync(() =>
          [...shells.values()].filter(
            (shell) => !shell.exit && (shell.subagents?.[0]?.parentId ?? shell.sessionId) === id,
          ),
        ),
      readShell: (_session, shellId, position) =>
        Effect.sync(() => {
          const { output, exit } = shells.get(shellId)!
          return { text: output.slice(position), position: output.length, exit }
        }),
      stopShell: (_session, shellId) => Effect.sync(() => void (shells.get(shellId)!.exit = {})),
      stopSubagent: (_session, childId) => endChild(childId, { _tag: "Interrupted", reason: "user" }),
    }),
  )
  const host = yield* open({ services })
  const { backend, client, id } = host

  const addShell = (shellId: string, more: Partial<Shell> = {}): Shell => {
    shells.set(shellId, { id: shellId, sessionId: id, command: `serve ${shellId}`, output: "", ...more })
    return shells.get(shellId)!
  }
  const startChild = (childId: string, sessionId = id, callId?: string) =>
    backend.emit(
      { _tag: "ChildStarted", sessionId, childId, title: `Title of ${childId}` },
      { _tag: "ChildStarted", sessionId, childId, callId },
      {
        _tag: "InputAdmitted",
        sessionId: childId,
        inputId: "task",
        origin: "user",
        content: Content.from("Look around"),
        at: 1,
      },
      { _tag: "CycleStarted", sessionId: childId, at: ++clock },
    )
  return {
    ...host,
    addShell,
    startChild,
    endChild,
    print: (text: string) => Effect.andThen(Queue.offer(printed, text), settle),
    /** The model's call that leaves a shell in the background. */
    serving: (shellId: string) =>
      ScriptedBackend.tool("shell", { input: { command: addShell(shellId).command }, metadata: { shellId } }),
    /** The model's call that starts a subagent, and then waits for `wait`. */
    delegating: (childId: string, wait: Effect.Effect<void> = Effect.void) =>
      ScriptedBackend.tool("subagent", {
        callId: childId,
        wait: Effect.andThen(startChild(childId, id, childId), wait),
      }),
    shell: (shellId: string) => shells.get(shellId)!,
    listed: (each = client, sessionId = id) =>
      Object(each.state(sessionId)).background.map(
        (item: { terminalId?: string; sessionId?: string }) => item.terminalId ?? item.sessionId,
      ),
  }
})

describe("a shell", () => {
  scenario("streams each byte once into a terminal, and then its exit code", function* () {
    const { backend, client, id, print } = yield* withBackground()
    const exit = ScriptedBackend.gate()
    const call = {
      input: { command: "make" },
      progress: {},
      wait: exit.wait,
      output: "é😀\nend\n",
      metadata: { exit: 3 },
    }
    yield* backend.reply(ScriptedBackend.tool("shell", call))
    const { messageId } = yield* client.prompt(id, "Go")
    yield* Effect.all([exit.reached, print("é"), print("😀\n")])
    const { terminalId, ...opened } = client.updates(id, "terminal_update")[0]!
    expect(opened).toMatchObject({ command: "make", cwd: "/project" })
    expect(client.terminal(id, terminalId)).toEqual({ output: "é😀\n", exitStatus: undefined })
    expect(client.updates(id, "tool_call_update").at(-1)?.content).toEqual([{ type: "terminal", terminalId }])
    expect(yield* codeOf(client.request("terminal/cancel", { sessionId: id, terminalId }))).toBe(-32602)
    expect(yield* codeOf(client.request("tool_call/cancel", { sessionId: id, toolCallId: terminalId }))).toBe(-32602)
    yield* exit.open
    expect((yield* client.idleAfter(id, messageId)).background).toEqual([])
    const ended = { output: call.output, exitStatus: { exitCode: 3 } }
    expect(client.terminal(id, terminalId)).toEqual(ended)
    yield* client.resumeSession(id, replay)
    expect(client.terminal(id, terminalId)).toEqual(ended)
  })

  scenario("in the background is listed, survives Cancel, and can be stopped by itself", function* () {
    const { backend, client, id, listed, serving, shell } = yield* withBackground()
    yield* backend.reply([serving("a"), serving("b")], Effect.never)
    const { messageId } = yield* client.prompt(id, "Go")
    yield* Effect.all([backend.requested(2), client.cancel(id), client.idleAfter(id, messageId)])
    expect([listed(), states(client, id).at(-1)]).toEqual([["a", "b"], "cancelled"])
    expect((yield* backend.called("interrupt")).args).toContainEqual({ background: false })
    expect(client.updates(id, "tool_call_update").at(-1)).toMatchObject({
      status: "completed",
      content: [{ terminalId: "b" }],
    })
    expect(client.updates(id, "terminal_update")[0]).toMatchObject({ command: "serve a", capabilities: { cancel: {} } })

    shell("a").output += "ready\n"
    yield* pass("200 millis")
    expect(client.terminal(id, "a")?.output).toBe("ready\n")
    const cancel = client.request("terminal/cancel", { sessionId: id, terminalId: "a" })
    expect(yield* cancel).toEqual({})
    yield* settle
    expect([listed(), states(client, id).at(-1), yield* codeOf(cancel)]).toEqual([["b"], "idle", -32602])
    expect(client.updates(id, "terminal_update").at(-1)).toMatchObject({
      terminalId: "a",
      exitStatus: {},
      capabilities: null,
    })

    Object.assign(shell("b"), { output: "bye\n", exit: { code: 1 } })
    yield* Effect.andThen(backend.wake(id, "b has exited"), settle)
    expect([listed(), states(client, id).slice(-3)]).toEqual([[], ["running", "running", "end_turn"]])
    expect(client.terminal(id, "b")).toEqual({ output: "bye\n", exitStatus: { exitCode: 1 } })
  })

  scenario("in the background is announced again by every resume, and is no part of a fork", function* () {
    const { addShell, backend, client, connect, id, listed, run, serving, shell } = yield* withBackground()
    yield* backend.reply([serving("ended"), serving("running")])
    yield* run("Go")
    shell("ended").exit = {}
    shell("running").output = "ready\n"
    const fork = yield* client.request<{ sessionId: string }>("session/fork", { sessionId: id, cwd: "/project" })
    yield* client.idleAfter(fork.sessionId, (yield* client.prompt(fork.sessionId, "Hi")).messageId)
    expect(listed(client, fork.sessionId)).toEqual([])

    const foreground = ScriptedBackend.gate()
    yield* backend.reply(
      ScriptedBackend.tool("shell", { input: { command: addShell("awaited").command }, wait: foreground.wait }),
    )
    yield* Effect.all([client.prompt(id, "Wait"), foreground.reached, pass("1 second")])
    for (const [each, how] of [
      [client, {}],
      [client, replay],
      [yield* connect(), {}],
      [yield* connect(), replay],
    ] as const) {
      const from = each.frames.length
      yield* each.resumeSession(id, how)
      expect([listed(each), kinds(each, from)]).toEqual([["running"], expect.arrayContaining(["terminal_update"])])
      yield* pass("1 second")
      expect(each.terminal(id, "running")).toEqual({ output: "ready\n", exitStatus: undefined })
      if (how === replay) expect(each.terminal(id, "ended")?.exitStatus).toEqual({})
    }
    yield* Effect.andThen(foreground.open, settle)
  })
})

describe("a subagent", () => {
  const permission = (sessionId: string) =>
    ({ _tag: "PermissionAsked", sessionId, requestId: "r", action: "shell", resources: ["make"] }) as const

  scenario("that is waited for has its own state and task, blocks its parent, and ends with it", function* () {
    const { backend, client, delegating, id, startChild } = yield* withBackground()
    yield* backend.reply(delegating("child", Effect.never))
    const { messageId } = yield* client.prompt(id, "Go")
    const call = { sessionId: "child", messageId: "m", callId: "c" }
    yield* client.waitForUpdate("child", "session_message")
    yield* backend.emit({ _tag: "ToolStarted", ...call, name: "subagent" })
    yield* Effect.all([startChild("grandchild", "child", "c"), backend.emit(permission("grandchild")), settle])
    expect((yield* client.asked()).params).toMatchObject({ sessionId: "grandchild", title: expect.any(String) })
    expect([id, "child", "grandchild"].map((each) => client.state(each)?.state)).toEqual(
      Array(3).fill("requires_action"),
    )
    expect(client.updates("child", "session_message")).toMatchObject([
      { senderSessionId: id, recipientSessionId: "child", content: [{ text: "Look around" }] },
    ])
    expect(client.messages("child")).toEqual([])
    for (const method of ["session/prompt", "session/close", "session/delete", "session/resume"]) {
      expect(
        yield* codeOf(client.request(method, { sessionId: "child", cwd: "/", prompt: [{ type: "text", text: "Hi" }] })),
      ).toBe(-32602)
    }

    yield* Effect.andThen(client.cancel(id), client.idleAfter(id, messageId))
    expect(states(client, "child")).toEqual(["running", "requires_action", "cancelled"])
    expect(states(client, "grandchild").at(-1)).toBe("cancelled")
    const mirrored = client.updates(id, "subagent_update").flatMap(({ state }) => state?.state ?? [])
    expect(mirrored).toEqual(["running", "requires_action", "idle"])
    expect(client.updates(id, "state_update").flatMap((update) => Object(update).background)).toEqual([])
  })

  scenario("in the background is listed, survives Cancel, and can be stopped by itself", function* () {
    const { backend, client, connect, delegating, endChild, id, listed } = yield* withBackground()
    yield* backend.reply([delegating("a"), delegating("b")], Effect.never)
    const { messageId } = yield* client.prompt(id, "Go")
    yield* Effect.all([backend.requested(2), backend.emit(permission("b")), settle])
    expect([client.state(id)?.state, client.state("b")?.state]).toEqual(["running", "requires_action"])
    yield* Effect.andThen(client.cancel(id), client.idleAfter(id, messageId))
    expect([listed(), (yield* client.asked()).state()]).toEqual([["a", "b"], "open"])

    for (const how of [{}, replay]) {
      const other = yield* connect()
      yield* other.resumeSession(id, how)
      expect(listed(other)).toEqual(["a", "b"])
      expect(other.updates(id, "subagent_update").at(-1)).toMatchObject({
        capabilities: { cancel: {} },
        title: "Title of a",
      })
      expect(other.updates("a", "replay_complete")).toHaveLength(how === replay ? 1 : 0)
      yield* other.disconnect
    }

    yield* Effect.andThen(client.cancel("b"), settle)
    expect([listed(), states(client, "b").at(-1), states(client, id).at(-1)]).toEqual([["a"], "cancelled", "idle"])
    expect((yield* client.asked()).state()).toBe("withdrawn")
    yield* endChild("a", { _tag: "Failed", failure: { code: "model", message: "Overloaded" } })
    expect([listed(), states(client, "a").at(-1)]).toEqual([[], "error"])
    expect(client.updates(id, "subagent_update").at(-1)?.capabilities).toBeNull()
  })

  scenario("that has ended is listed while its shell runs, also after a resume", function* () {
    const { addShell, backend, client, connect, delegating, endChild, id, listed, run } = yield* withBackground()
    yield* backend.reply(delegating("child"))
    yield* run("Go")
    addShell("server", { sessionId: "child", subagents: [{ id: "child", parentId: id, directory: "/project" }] })
    const call = { sessionId: "child", messageId: "m", callId: "c" }
    yield* backend.emit(
      { _tag: "ToolStarted", ...call, name: "shell" },
      { _tag: "ToolEnded", ...call, content: [], metadata: { shellId: "server" } },
    )
    yield* endChild("child", { _tag: "Completed" })
    yield* run("Another turn")
    const other = yield* connect()
    yield* other.resumeSession(id)
    for (const each of [client, other]) expect([listed(each), listed(each, "child")]).toEqual([["child"], ["server"]])
    yield* other.request("terminal/cancel", { sessionId: "child", terminalId: "server" })
    yield* pass("1 second")
    for (const each of [client, other]) expect([listed(each), listed(each, "child")]).toEqual([[], []])
  })
})

describe("an edit", () => {
  scenario("is a change with a patch", function* () {
    const { backend, client, id, run } = yield* withBackground()
    const diff = { path: '/project/a "b".txt', oldText: null, newText: "one\n" }
    yield* backend.reply(ScriptedBackend.tool("write", { metadata: { diff } }))
    yield* run("Go")
    const name = '"/project/a \\"b\\".txt"'
    const text = `diff --git ${name} ${name}\nnew file mode 100644\n--- /dev/null\n+++ ${name}\t\n@@ -0,0 +1 @@\n+one\n`
    expect(client.updates(id, "tool_call_update").at(-1)?.content).toEqual([
      { type: "diff", changes: [{ operation: "add", path: diff.path }], patch: { format: "git_patch", text } },
    ])
  })

  it("has a patch with which Git turns the old text into the new", () => {
    const directory = mkdtempSync(join(tmpdir(), "acp-lifetime-"))
    const dice = new Dice(1)
    const line = () => `${dice.pick(["a", "b", "é", "", "c\r"])}\n`
    const ending = (lines: Array<string>) => (dice.chance(30) ? lines.join("").slice(0, -1) : lines.join(""))
    const diffs = Array.from({ length: 60 }, (_, index) => {
      const old = Array.from({ length: dice.below(60) }, line)
      const edited = old.flatMap((each) => (dice.chance(8) ? Array.from({ length: dice.below(3) }, line) : [each]))
      return { path: `/file ${index}`, oldText: ending(old), newText: ending(edited) }
    })
    try {
      for (const { path, oldText } of diffs) writeFileSync(join(directory, path), oldText)
      const input = diffs
        .map((diff) => patchOf(diff) ?? "")
        .join("")
        .replaceAll(" /file", " x/file")
      execFileSync("git", ["-c", "core.autocrlf=false", "apply", "--whitespace=nowarn"], { cwd: directory, input })
      expect(diffs.map(({ path }) => readFileSync(join(directory, path), "utf8"))).toEqual(
        diffs.map(({ newText }) => newText),
      )
    } finally {
      rmSync(directory, { recursive: true })
    }
  })
})
