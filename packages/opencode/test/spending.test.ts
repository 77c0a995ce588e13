/** The running total that spares a read of the server after each step, held against the real server's own. */
import { Latch } from "@acp-lifetime/e2e"
import { expect, it } from "@effect/vitest"
import { decode } from "../src/internal/events/decode.ts"
import { Tracker } from "../src/internal/events/tracker.ts"
import { startWorld, versions } from "./world.ts"

const models = { m: { limit: { context: 200_000, output: 8000 }, cost: { input: 1100, output: 2300 } } }

it.each(versions)("knows, as a step ends, the total that OpenCode %s reports after it", async (version) => {
  await using world = await startWorld(version, { models })
  const { model, sandbox, server } = world
  const log = await server.events()
  const { data: session } = await server.api("POST", "/api/session", { location: { directory: sandbox.project } })
  // The title's cost arrives beside the steps, so these wait for it.
  const titled = new Latch()
  const shell = { tool: "shell", input: { command: "true" } }
  const { marker } = model.script([[{ hold: titled }, shell], shell, ["Done", { usage: { input: 37, output: 3 } }]])
  await server.api("POST", `/api/session/${session.id}/prompt`, { text: marker })
  await log.waitFor(({ type }) => type === "session.renamed")
  await log.waitFor(({ type }) => type === "session.usage.updated")
  titled.open()
  await log.waitFor(({ type }) => type === "session.execution.succeeded")
  await log.waitFor(({ type, data }) => type === "session.usage.updated" && data.tokens.input === 67)

  const tracker = new Tracker()
  const sink = { tracker, emit() {}, connected() {}, stored() {}, skip() {} }
  const totals = log.entries.map((event) => {
    decode(JSON.stringify(event), sink)
    return { type: event.type, spent: tracker.spending.find(session.id)?.spent }
  })
  const after = (wanted: string) => totals.filter(({ type }) => type === wanted).map(({ spent }) => spent)
  expect(after("session.step.ended")).toHaveLength(3)
  expect(after("session.step.ended")).toEqual(after("session.usage.updated").slice(1))
})
