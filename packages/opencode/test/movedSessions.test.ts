/** A session that the model has moved, reopened by an editor that remembers only the first directory. */
import { mkdirSync } from "node:fs"
import { join } from "node:path"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { afterAll, beforeAll, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { startEditor } from "./editor.ts"
import { execute, toolResult } from "./mcp.ts"
import { startWorld, type World } from "./world.ts"

let world: World
beforeAll(async () => void (world = await startWorld()))
afterAll(() => world[Symbol.asyncDispose]())

const folder = (name: string): string => {
  mkdirSync(join(world.sandbox.root, name), { recursive: true })
  return join(world.sandbox.root, name)
}
const moveTo = (directory: string) => [
  execute(`tools.opencode.session_move(${JSON.stringify({ directory })})`),
  "Moved",
]

const startAgent = Effect.gen(function* () {
  const editor = yield* startEditor(world, { capabilities: { session: { cursors: {} } } })
  const workingDirectory = (id: string) =>
    Effect.map(editor.turn(id, [{ tool: "shell", input: { command: "pwd" } }, "Done"]), ({ requests }) =>
      toolResult(requests.at(-1))?.trim(),
    )
  return { ...editor, workingDirectory }
})

it.live("is loaded, resumed and forked with any directory that it has been in, and stays where it is", () =>
  Effect.gen(function* () {
    const [cwd, second, third, unrelated] = [
      folder("first"),
      folder("sécond one"),
      folder("third"),
      folder("unrelated"),
    ]
    const first = yield* startAgent
    const sessionId = yield* first.client.newSession({ cwd })
    yield* first.turn(sessionId, ["Hello"])
    yield* first.turn(sessionId, moveTo(second))
    yield* first.turn(sessionId, moveTo(third))
    yield* first.client.loadSession(sessionId, { cwd })
    yield* first.quit

    const { client, workingDirectory } = yield* startAgent
    expect((yield* Effect.flip(client.loadSession(sessionId, { cwd: unrelated }))).message).toContain("does not belong")
    yield* client.loadSession(sessionId, { cwd })
    expect(client.text(sessionId)).toBe("HelloMovedMoved")
    const [beforeFirstMove, beforeSecondMove] = client
      .updates(sessionId, "cursor_update")
      .map((it) => it.cursorId)
      .slice(-2)
    yield* client.request("session/close", { sessionId })
    yield* client.request("session/resume", { sessionId, cwd: second })
    expect(yield* workingDirectory(sessionId)).toBe(third)

    const forks = [
      [{ cwd }, third],
      [{ cwd, cursorId: beforeFirstMove }, cwd],
      [{ cwd, cursorId: beforeSecondMove }, second],
      [{ cwd: unrelated }, unrelated],
    ] as const
    for (const [params, expected] of forks) {
      const fork = yield* client.request<Acp.ForkSessionResponse>("session/fork", { sessionId, ...params })
      expect(yield* workingDirectory(fork.sessionId)).toBe(expected)
      yield* client.request("session/close", { sessionId: fork.sessionId })
      yield* client.loadSession(fork.sessionId, { cwd: params.cwd })
    }
  }),
)

it.live("is loaded with its first directory after the turn that moved it has been undone", () =>
  Effect.gen(function* () {
    const cwd = folder("before undo")
    const { client, turn } = yield* startAgent
    const sessionId = yield* client.newSession({ cwd })
    yield* turn(sessionId, moveTo(folder("after undo")))
    yield* client.prompt(sessionId, "/undo")
    yield* turn(sessionId, ["Again"])

    const later = (yield* startAgent).client
    yield* later.loadSession(sessionId, { cwd })
    expect(later.text(sessionId)).toBe("Again")
  }),
)
