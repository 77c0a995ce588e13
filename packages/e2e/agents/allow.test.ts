/** The levels of `allow` on each real agent. */
import { existsSync } from "node:fs"
import { join } from "node:path"
import { Backend, History, Lifetime, Sessions } from "@acp-lifetime/core"
import { AcpBackend } from "@acp-lifetime/wrap"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import { Effect, Layer, ManagedRuntime } from "effect"
import { KeyValueStore } from "effect/persistence"
import { agentNames, prepareAgent, type RealAgent, type ScriptedModel, startModel, type Step } from "../src/index.ts"

const writeFile = (file_path: string): Step => ({ tool: "write_file", input: { file_path, content: "x" } })

const writes = {
  codex: (path: string): Step => ({
    tool: "exec_command",
    input: { cmd: `apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: ${path}\n+x\n*** End Patch\nEOF` },
  }),
  claude: (file_path: string): Step => ({ tool: "Write", input: { file_path, content: "x" } }),
  gemini: writeFile,
  qwen: writeFile,
}

describe.each(agentNames)("%s", (name) => {
  let model: ScriptedModel
  let agent: RealAgent
  const store = ManagedRuntime.make(KeyValueStore.layerMemory)
  const startHost = () =>
    ManagedRuntime.make(
      Lifetime.layer.pipe(
        // Codex starts in a mode that asks nothing, so the level has to change it, also after a restart.
        Layer.provideMerge(
          Layer.suspend(() =>
            AcpBackend.layerDurable({
              ...agent.launch,
              env: { ...agent.launch.env, INITIAL_AGENT_MODE: "agent-full-access" },
            }),
          ),
        ),
        Layer.provide(Layer.effectContext(store.contextEffect)),
      ),
    )
  let host = startHost()
  beforeAll(async () => {
    model = await startModel()
    agent = await prepareAgent(name, model)
  })
  afterAll(async () => {
    await host.dispose()
    await model.close()
    await agent[Symbol.asyncDispose]()
  })

  const create = (setup: Omit<Sessions.CreateOptions, "directory">) =>
    host.runPromise(
      Sessions.Sessions.use((sessions) => sessions.create({ directory: agent.sandbox.project, ...setup })),
    )
  const list = () => host.runPromise(Backend.BackendSessions.use(({ list }) => list({})))

  /** Has the model make a call that would create a file. A request for it is rejected. */
  const attempt = (id: string, callFor: (path: string) => Step) =>
    Effect.gen(function* () {
      const path = join(agent.sandbox.project, crypto.randomUUID())
      let wasAsked = false
      const session: Sessions.Attachment = yield* (yield* Sessions.Sessions).attach(id, {
        onUpdate: (update) => {
          if (update._tag !== "PermissionAsked") return Effect.void
          wasAsked = true
          return Effect.ignore(session.answer(update.requestId, { _tag: "Permission", decision: "reject" }))
        },
      })
      yield* session.prompt({ content: model.script([callFor(path), "Done"]).marker })
      return [wasAsked && "asked", existsSync(path) && "done"].filter(Boolean).join()
    }).pipe(Effect.scoped, host.runPromise)
  const touch = (path: string) => agent.shell(`touch ${path}`)

  if (name === "opencode") {
    it("is refused a level that needs it to ask, and keeps no session", async () => {
      await expect(create({ allow: "read" })).rejects.toThrow('cannot be held to allow "read"')
      expect((await list()).sessions).toEqual([])
    })
    return
  }

  it("edit lets it write, and asks for a command", async () => {
    const { id } = await create({ allow: "edit" })
    expect([await attempt(id, writes[name]), await attempt(id, touch)]).toEqual(["done", "asked"])
  })

  it.runIf(name === "codex")("all runs a command", async () => {
    const { id } = await create({ allow: "all", options: { mode: "read-only" } })
    expect(await attempt(id, touch)).toBe("done")
  })

  it.runIf(name === "codex")("read asks for a write, also after a restart and in a fork", async () => {
    await expect(create({ allow: "read", options: { mode: "agent" } })).rejects.toThrow('in the mode "agent"')
    const { id } = await create({ allow: "read", title: "Mine" })
    expect(await attempt(id, writes[name])).toBe("asked")
    await host.dispose()
    host = startHost()
    const fork = await host.runPromise(History.History.use((history) => history.fork(id)))
    expect([await attempt(id, writes[name]), await attempt(fork.id, writes[name])]).toEqual(["asked", "asked"])
    expect((await list()).sessions).toContainEqual(expect.objectContaining({ id, title: "Mine" }))
  })
})
