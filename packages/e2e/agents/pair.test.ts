/** `turns.delegate` on the real OpenCode and the real Codex, beginning with the example `pair`. */
import { existsSync, readFileSync } from "node:fs"
import { delimiter, dirname, join } from "node:path"
import { Agents, CommandExecutor, Lifetime, Sessions, Turns } from "acp-lifetime"
import { AcpBackend } from "acp-lifetime/acp"
import { OpenCodeServer } from "acp-lifetime/opencode"
import { Effect, Layer } from "effect"
import { expect, it } from "vitest"
import { example, run } from "../../examples/test/support.ts"
import { Latch, prepareAgent, startModel } from "../src/index.ts"
import { conversation } from "./subject.ts"

it("OpenCode writes, and acts on a review by Codex, whose request reaches the writer's user", async () => {
  await using model = await startModel()
  await using codex = await prepareAgent("codex", model)
  const { project, binary } = codex.sandbox
  const file = join(project, "greeting.txt")
  const writer = model.script([{ tool: "write", input: { path: file, content: "Helo" } }, "Written.", "Mended."])
  const reviewer = model.script([codex.shell("touch reviewed.txt"), "It has a typo."], {
    when: (request) => !!request.body.tools?.length && conversation(request).includes("Review the changes"),
  })

  const lines: Array<string> = []
  const PATH = [dirname(binary), process.env.PATH].join(delimiter)
  const launch = example("pair", project, { ...codex.launch.env, PATH, TASK: writer.marker })
  const args = [...launch.args, codex.launch.command, ...codex.launch.args]
  const { code } = await run({ ...launch, args }, (line) => lines.push(line)).exited

  expect(lines).toEqual(["writer: Written.", "reviewer: It has a typo.", "writer: Mended."])
  expect(code).toBe(0)
  expect(readFileSync(file, "utf8")).toBe("Helo")
  expect(existsSync(join(project, "reviewed.txt"))).toBe(false)
  expect(conversation(reviewer.requests[1]!)).toContain("Nobody is here to ask.")
  expect(writer.requests[2]?.last).toContain("It has a typo.")
})

it("Cancel ends the model calls of a child on OpenCode and a child on Codex", async () => {
  await using model = await startModel()
  await using codex = await prepareAgent("codex", model)
  const { project, binary, env } = codex.sandbox
  const children = ["opencode", "codex"].map((agent) => ({
    agent,
    script: model.script([["Working", { hold: new Latch() }]]),
  }))
  const agents = Agents.layer((agent) =>
    agent === "opencode" ? OpenCodeServer.layer({ binary, env }) : AcpBackend.layer(codex.launch),
  )

  await Effect.gen(function* () {
    const [sessions, turns] = [yield* Sessions.Sessions, yield* Turns.Turns]
    yield* (yield* CommandExecutor.CommandExecutor).register({
      name: "both",
      execute: (invocation) =>
        Effect.forEach(children, ({ agent, script }) => turns.delegate(invocation, script.marker, { agent }), {
          concurrency: 2,
        }),
    })
    const session = yield* sessions.attach((yield* sessions.create({ agent: "opencode", directory: project })).id)
    const turn = yield* session.submit({ content: [], command: { name: "both", text: "" } })
    const calls = yield* Effect.promise(() => Promise.all(children.map(({ script }) => script.request())))
    expect(yield* sessions.list).toHaveLength(1)

    yield* session.stop("cancel")
    expect((yield* turn.result).outcome).toEqual({ _tag: "Stopped", intent: "cancel" })
    expect(yield* Effect.promise(() => Promise.all(calls.map(({ outcome }) => outcome)))).toEqual([
      "aborted",
      "aborted",
    ])
    expect(children.map(({ script }) => script.requests.length)).toEqual([1, 1])
  }).pipe(Effect.scoped, Effect.provide(Layer.provide(Lifetime.layer, agents)), Effect.runPromise)
})
