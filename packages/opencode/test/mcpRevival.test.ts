/** MCP servers that die, on the real server. */
import { rmSync, symlinkSync } from "node:fs"
import { join } from "node:path"
import { opencodeVersion } from "@acp-lifetime/e2e"
import { afterAll, beforeAll, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { startEditor } from "./editor.ts"
import { execute, mcpServer, toolResult } from "./mcp.ts"
import { startWorld, type World } from "./world.ts"

const docs = mcpServer("docs", "")

let world: World
beforeAll(async () => {
  const configured = { type: "local", command: [docs.command, ...docs.args], environment: { SECRET: "B" } }
  world = await startWorld(opencodeVersion, { config: { mcp: { servers: { docs: configured } } } })
})
afterAll(() => world[Symbol.asyncDispose]())

const start = Effect.fnUntraced(function* (mcpServers: Array<ReturnType<typeof mcpServer>>) {
  const cwd = world.sandbox.project
  const editor = yield* startEditor(world)
  const id = yield* editor.client.newSession({ cwd, mcpServers })
  const who = (name: string) =>
    Effect.map(editor.turn(id, [execute(`tools.${name}.who({})`), "Done"]), ({ requests }) => toolResult(requests[1]))
  const statusOf = async (name: string) => {
    const path = `/api/mcp?${new URLSearchParams({ "location[directory]": cwd }).toString()}`
    const { data } = await world.server.api<{ data: Array<{ name: string; status: { status: string } }> }>("GET", path)
    return data.find((server) => server.name === name)?.status.status
  }
  /** Kills the process that answered, and waits until OpenCode and the agent have both seen that. */
  const kill = Effect.fnUntraced(function* (name: string, reply: string | undefined) {
    process.kill(Number(/of process (\d+)/.exec(reply ?? "")?.[1]), "SIGKILL")
    yield* Effect.promise(() => expect.poll(() => statusOf(name), { timeout: 30_000 }).toBe("failed"))
    const title = crypto.randomUUID()
    yield* Effect.promise(() => world.server.api("PATCH", `/api/session/${id}`, { title }))
    yield* editor.client.waitForUpdate(id, "session_info_update", (update) => update.title === title)
  })
  return { ...editor, id, who, kill }
})

it.live.each([
  ["the editor's", "ide", [mcpServer("ide", "A")], "secret A"],
  ["a configured", "docs", [], "secret B"],
] as const)("starts %s server again for the next prompt", ([, name, servers, secret]) =>
  Effect.gen(function* () {
    const { client, id, who, kill } = yield* start([...servers])
    const before = yield* who(name)
    yield* kill(name, before)
    const after = yield* who(name)
    expect(after).toContain(secret)
    expect(after).not.toBe(before)
    expect(client.text(id)).toBe("DoneDone")
  }),
)

it.live("tells the owner once of a server that does not come back, and tells no other session", () =>
  Effect.gen(function* () {
    const command = join(world.sandbox.root, "node")
    symlinkSync(process.execPath, command)
    const { client, id, who, kill, turn } = yield* start([{ ...mcpServer("lost", "C"), command }])
    const other = yield* client.newSession({ cwd: world.sandbox.project })
    const before = yield* who("lost")
    rmSync(command)
    yield* kill("lost", before)
    for (const sessionId of [other, id, id]) yield* turn(sessionId, ["Fine."])
    const remark = 'The MCP server "lost" is not running and could not be started, so the model lacks its tools.\n\n'
    expect([client.text(id).replace("Done", "").trim(), client.text(other)]).toEqual([`${remark}Fine.Fine.`, "Fine."])
  }),
)
