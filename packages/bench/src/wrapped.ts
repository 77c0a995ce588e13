/** What it costs to keep the history of a wrapped agent. */
import { cp, rm } from "node:fs/promises"
import { join } from "node:path"
import type { Agent } from "./agent.ts"
import type { Bench, Measure } from "./bench.ts"
import type { Home } from "./home.ts"
import { type Order, outputsOf, replyOf, wrappedCommand } from "./orders.ts"
import { halfOfRounds } from "./sizes.ts"
import { timed, timedText } from "./timing.ts"
import { fileSizes, peakMegabytes, sum } from "./usage.ts"

export const wrappedEditor = (home: Home): Promise<Agent> => home.editor(["wrap", "--", ...wrappedCommand])

/** Runs a turn, and gives the number of characters in its reply. */
export async function wrappedTurn(agent: Agent, sessionId: string, order: Order): Promise<number> {
  const { length } = replyOf(order).join("")
  await timedText(agent.text, length, () => agent.prompt(sessionId, JSON.stringify(order)))
  return length
}

function expectBytes(agent: Agent, bytes: number): void {
  if (agent.bytes < bytes) throw new Error(`Expected ${bytes} bytes of output, and got ${agent.bytes}.`)
}

const storeOf = (home: Home): string => join(home.state, "store")

export const stored: Measure = async (bench) => {
  const { storedCalls, slowChunks } = bench.sizes
  const orders: Record<string, Order> = {
    storedOutput: { seed: 1, calls: storedCalls, output: 100_000 },
    storedReply: { seed: 2, chunks: slowChunks, gapMillis: 25 },
  }
  await using home = await bench.newHome()
  await using agent = await wrappedEditor(home)
  for (const [measure, order] of Object.entries(orders)) {
    const id = await agent.newSession()
    const before = sum(fileSizes(storeOf(home)))
    await wrappedTurn(agent, id, order)
    await agent.closeSession(id)
    const text = sum([...outputsOf(order), ...replyOf(order)].map((each) => Buffer.byteLength(each)))
    expectBytes(agent, text)
    const growth = sum(fileSizes(storeOf(home))) - before
    if (growth <= 0) throw new Error("Nothing was stored.")
    bench.samples.add(measure, "ours", growth / 1000)
    bench.samples.add(measure, "text", text / 1000)
  }
}

async function peaksFor(bench: Bench, series: string, calls: number): Promise<void> {
  const order = { seed: 3, calls, output: 1_000_000 }
  await using home = await bench.newHome()
  /** Each peak is that of a new host. */
  async function peakOf<A>(measure: string, work: (agent: Agent) => Promise<A>): Promise<A> {
    await using stack = new AsyncDisposableStack()
    stack.defer(() => home.shutDown())
    const agent = stack.use(await wrappedEditor(home))
    const result = await work(agent)
    expectBytes(agent, calls * order.output)
    bench.samples.add(measure, series, peakMegabytes(home.hostPid))
    return result
  }
  const { id, characters } = await peakOf("peakLive", async (agent) => {
    const id = await agent.newSession()
    return { id, characters: await wrappedTurn(agent, id, order) }
  })
  await peakOf("peakLoad", (agent) => timedText(agent.text, characters, () => agent.load(id)))
}

export const peak: Measure = async (bench) => {
  await peaksFor(bench, "small", bench.sizes.peakMegabytes / 10)
  await peaksFor(bench, "large", bench.sizes.peakMegabytes)
}

/** The session is made once. Each round gets a copy of the store, and a new host. */
export const history: Measure = async (bench) => {
  const { sizes, samples } = bench
  await using home = await bench.newHome()
  let [id, characters] = ["", 0]
  {
    await using agent = await wrappedEditor(home)
    // The store's own files are there once any session has been.
    await agent.closeSession(await agent.newSession())
    const filesBefore = fileSizes(storeOf(home)).length
    id = await agent.newSession()
    for (let seed = 0; seed < sizes.wrappedTurns; seed++) {
      characters += await wrappedTurn(agent, id, { seed, calls: Number(seed % 4 === 0), output: 300 })
    }
    await agent.closeSession(id)
    samples.add("historyFiles", "ours", fileSizes(storeOf(home)).length - filesBefore)
  }
  await home.shutDown()
  const copy = join(home.sandbox.root, "copy")
  await cp(storeOf(home), copy, { recursive: true })
  for (let round = 0; round < halfOfRounds(sizes); round++) {
    {
      await using agent = await wrappedEditor(home)
      samples.add("historyLoad", "ours", await timedText(agent.text, characters, () => agent.load(id)))
      samples.add("historyDelete", "ours", await timed(() => agent.editor.request("session/delete", { sessionId: id })))
    }
    await home.shutDown()
    if (sum(fileSizes(storeOf(home))) > sum(fileSizes(copy)) / 2)
      throw new Error("The deleted session is still stored.")
    await rm(storeOf(home), { recursive: true })
    await cp(copy, storeOf(home), { recursive: true })
  }
}
