/** A bridge to a background host that is already running, and many bridges on one session. */
import { execFile } from "node:child_process"
import { setTimeout } from "node:timers/promises"
import { promisify } from "node:util"
import * as E2e from "@acp-lifetime/e2e"
import { Agent } from "./agent.ts"
import { timed } from "./client.ts"
import { chunk, Pause } from "./pace.ts"
import type { Samples } from "./samples.ts"
import type { Sizes } from "./sizes.ts"
import { peakMegabytes } from "./usage.ts"

/** A bridge that also keeps its text, so that the benchmark can check every character. */
class Viewer extends Agent {
  seen = ""

  protected override onText(text: string): void {
    this.seen += text
    super.onText(text)
  }
}

/** Times one streamed reply until the last of `viewers` has it, and fails unless each has exactly that text. */
async function timeReply(model: E2e.ScriptedModel, sessionId: string, viewers: ReadonlyArray<Viewer>): Promise<number> {
  const words = Array.from({ length: 20 }, (_, index) => `${index} ${chunk}`)
  const { marker } = model.script([words.flatMap((word) => [word, { hold: new Pause() }])])
  const reply = words.join("")
  for (const viewer of viewers) viewer.seen = ""
  const arrivals = viewers.map(({ text }) => text.reach(text.count + reply.length))
  const millis = await timed(() => Promise.all([viewers[0]?.prompt(sessionId, marker), ...arrivals]))
  const wrong = viewers.filter(({ seen }) => seen.trimStart() !== reply).length
  if (wrong > 0) throw new Error(`${wrong} of ${viewers.length} clients did not get the exact text.`)
  return millis
}

export async function measureHost(model: E2e.ScriptedModel, sizes: Sizes, samples: Samples): Promise<void> {
  await using sandbox = await E2e.createSandbox({ model })
  const launch = E2e.lifetimeAgent(sandbox, { args: ["--persist"] })
  await using running = new AsyncDisposableStack()
  running.defer(async () => {
    await promisify(execFile)(process.execPath, [E2e.builtCommand, "shutdown", "--force"], { env: sandbox.env })
  })

  // The first bridge starts the host. A new server goes on working for a moment, which would count against the next.
  const first = running.use(new Viewer(launch))
  await first.initialize()
  const shared = await first.newSession()
  await timeReply(model, shared, [first])
  await setTimeout(1000)

  for (let round = 0; round < sizes.rounds; round++) {
    const spawned = performance.now()
    await using bridge = new Viewer(launch)
    await bridge.initialize()
    const sessionId = await bridge.newSession()
    samples.add("hostSession", "ours", performance.now() - spawned)
    await timeReply(model, sessionId, [bridge])
    await bridge.load(shared)
    samples.add("bridgeMemory", "ours", peakMegabytes(bridge.process))
  }

  for (let round = 0; round < sizes.rounds; round++)
    samples.add("viewers", "one", await timeReply(model, shared, [first]))
  const viewers = [first]
  while (viewers.length < sizes.viewers) {
    const viewer = running.use(new Viewer(launch))
    await viewer.initialize()
    await viewer.load(shared)
    viewers.push(viewer)
  }
  for (let round = 0; round < sizes.rounds; round++)
    samples.add("viewers", "all", await timeReply(model, shared, viewers))
}
