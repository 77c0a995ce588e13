import { Backend, Content } from "@acp-lifetime/core"
import { ScriptedBackend, type TestClient } from "@acp-lifetime/testing"
import { describe, expect } from "@effect/vitest"
import { Effect, Queue, Stream } from "effect"
import { open, scenario } from "./host.ts"

const terminals = { capabilities: { _meta: { terminal_output: true } } }

/** Starts a shell call whose output the test prints. `result` is what the backend has of that output in the end. */
const running = Effect.fnUntraced(function* (result: string, options?: TestClient.Options) {
  const printed = yield* Queue.unbounded<string>()
  let readers = 0
  const view = ({ input, result }: Backend.ToolCall): Backend.ToolView => ({
    title: String(input.command),
    kind: "execute",
    locations: ["/project/sub"],
    input,
    content: result?.content ?? [],
    diffs: [],
    shell: result && { output: Content.textOf(result.content), exitCode: result.metadata?.exit as number | undefined },
  })
  const reading = Effect.acquireRelease(
    Effect.sync(() => readers++),
    () => Effect.sync(() => readers--),
  )
  const output = () => Stream.unwrap(Effect.as(reading, Stream.fromQueue(printed)))
  const tools = { view, output, preview: (_: unknown, call: Backend.ToolCall) => Effect.succeed(view(call)) }
  const { backend, client, id } = yield* Effect.provideService(open(options), Backend.BackendTools, tools)
  const exit = ScriptedBackend.gate()
  const call = { input: { command: "make" }, progress: {}, wait: exit.wait, output: result, metadata: { exit: 3 } }
  yield* backend.reply(ScriptedBackend.tool("shell", call), "Done")
  const prompt = yield* client.submit(id, "Go")
  yield* exit.reached
  const updates = () => client.updates(id, "tool_call_update")
  return {
    client,
    id,
    updates,
    readers: () => readers,
    print: (text: string) => Effect.andThen(Queue.offer(printed, text), client.settle),
    finish: Effect.andThen(exit.open, prompt.response),
    cancel: Effect.andThen(client.cancel(id), prompt.response),
    screen: () =>
      updates()
        .map(({ _meta }) => (_meta?.terminal_output as { data: string } | undefined)?.data ?? "")
        .join(""),
  }
})

describe("a client with terminals", () => {
  scenario("gets each character once, as it appears, and then the exit code", function* () {
    const shell = yield* running("one\ntwo\nthree", terminals)
    yield* shell.print("one\n")
    yield* shell.print("tw")
    expect([shell.screen(), shell.readers()]).toEqual(["one\ntw", 1])
    yield* shell.finish
    expect([shell.screen(), shell.readers()]).toEqual(["one\ntwo\nthree\nExited with code 3", 0])
    const [{ toolCallId: terminal_id, ...call }] = shell.client.updates(shell.id, "tool_call") as [
      TestClient.Update<"tool_call">,
    ]
    expect(call).toMatchObject({
      title: "make",
      content: [{ type: "terminal", terminalId: terminal_id }],
      _meta: { terminal_info: { terminal_id, cwd: "/project/sub" } },
    })
    expect(shell.updates().at(-1)?._meta?.terminal_exit).toEqual({ terminal_id, exit_code: 3 })
    expect(shell.updates().filter(({ content }) => content)).toEqual([])
  })

  const lines = (from: number, to: number) =>
    Array.from({ length: to - from }, (_, index) => `${from + index}\n`).join("")
  for (const [name, result, rest] of [
    ["overlaps what was shown", lines(500, 1200), lines(1000, 1200)],
    ["begins later", lines(1100, 1200), `\n[…]\n${lines(1100, 1200)}`],
  ] as const) {
    scenario(`gets the rest of a long output whose result ${name}`, function* () {
      const shell = yield* running(result, terminals)
      yield* shell.print(lines(0, 1000))
      yield* shell.finish
      expect(shell.screen()).toBe(`${lines(0, 1000)}${rest}Exited with code 3`)
    })
  }

  scenario("keeps the output of a call that is cancelled, and is told why it ended", function* () {
    const shell = yield* running("", terminals)
    yield* shell.print("half")
    yield* shell.cancel
    expect([shell.screen(), shell.readers()]).toEqual([expect.stringMatching(/^half\n.*interrupted/i), 0])
  })

  scenario("gets the stored output on load", function* () {
    const shell = yield* running("one\n", terminals)
    yield* shell.finish
    yield* shell.client.loadSession(shell.id)
    expect([shell.screen(), shell.readers()]).toEqual(["one\nExited with code 3".repeat(2), 0])
  })
})

scenario("another client gets the latest output as the call's content, in bytes that stay linear", function* () {
  const line = (index: number) => `${index} ${"😀".repeat(250)}\n`
  const shell = yield* running("All of it")
  const shown = () => shell.updates().at(-1)?.content
  yield* shell.print("one\n")
  yield* shell.print("two\n")
  expect(shown()).toEqual([{ type: "content", content: { type: "text", text: "one\ntwo\n" } }])
  for (let index = 0; index < 50; index++) yield* shell.print(line(index))
  expect(shown()).toMatchObject([{ content: { text: expect.stringMatching(/^…(😀)*\n48 (😀)+\n49 (😀)+\n$/u) } }])
  expect(JSON.stringify(shell.updates()).length).toBeLessThan(3 * 50 * line(0).length)
  yield* shell.finish
  expect(shown()).toMatchObject([{ content: { text: "All of it" } }])
})
