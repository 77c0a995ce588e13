/** What the host flushes and writes for a turn. `probes/writes.ts` counts both, so nothing here is timed. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import type { Bench, Measure } from "./bench.ts"
import { ours, shortTurn } from "./contestants.ts"
import { type Home, probe } from "./home.ts"
import { begin, setupOf } from "./rig.ts"
import { startSource } from "./source.ts"
import { wrappedEditor, wrappedTurn } from "./wrapped.ts"

interface Writes {
  readonly flushes: number
  readonly bytes: number
}

/** Makes the home's next host one that counts, until `stack` ends. */
async function count(home: Home, stack: AsyncDisposableStack): Promise<void> {
  await home.shutDown()
  home.hostOptions = [probe("writes")]
  stack.defer(() => ((home.hostOptions = []), home.shutDown()))
}

/** The mean of so many turns, with all that the host writes in the moment after them. */
async function perTurn(bench: Bench, home: Home, turns: number, turn: () => Promise<unknown>): Promise<Writes> {
  const totals = async (): Promise<Writes> => {
    await bench.settle()
    return JSON.parse(readFileSync(join(home.sandbox.home, "writes.json"), "utf8")) as Writes
  }
  const before = await totals()
  for (let done = 0; done < turns; done++) await turn()
  const after = await totals()
  if (after.flushes === before.flushes || after.bytes === before.bytes) throw new Error("The probe saw no writes.")
  return { flushes: (after.flushes - before.flushes) / turns, bytes: (after.bytes - before.bytes) / turns }
}

export const flushes: Measure = async (bench) => {
  const { home } = await bench.stored(ours)
  await using stack = new AsyncDisposableStack()
  await count(home, stack)
  const agent = stack.use(await home.editor())
  const id = await agent.newSession()
  await shortTurn(bench, agent, id)
  const writes = await perTurn(bench, home, 2 * bench.sizes.repeats, () => shortTurn(bench, agent, id))
  bench.samples.add("flushes", "ours", writes.flushes)
}

/** Compares the last twentieth of a session's turns with the second twentieth. */
async function earlyAndLate(bench: Bench, home: Home, measure: string, turn: () => Promise<unknown>): Promise<Writes> {
  const part = bench.sizes.storedTurns / 20
  for (let done = 0; done < part; done++) await turn()
  const early = await perTurn(bench, home, part, turn)
  for (let done = 0; done < 17 * part; done++) await turn()
  const late = await perTurn(bench, home, part, turn)
  bench.samples.add(measure, "early", early.bytes)
  bench.samples.add(measure, "late", late.bytes)
  return late
}

/** OpenCode's turns are replayed, since the real server needs minutes for a thousand. */
export const bytes: Measure = async (bench) => {
  const setup = await bench.running(setupOf)
  const { home, server, recording } = setup
  await using stack = new AsyncDisposableStack()
  const source = stack.use(await startSource(server.url, recording))
  await count(home, stack)
  const agent = stack.use(await home.editor(["opencode", "--server", source.url]))
  const id = await agent.newSession()
  await earlyAndLate(bench, home, "bytes", async () => {
    const { answer, frames } = await begin(setup, { agent, source }, id, { chunks: 10, output: 10 })
    await Promise.all([answer, source.play(frames, agent.text)])
  })

  const wrapped = stack.use(await wrappedEditor(home))
  const wrappedId = await wrapped.newSession()
  const turn = () => wrappedTurn(wrapped, wrappedId, { seed: 1 })
  bench.samples.add("wrappedFlushes", "ours", (await earlyAndLate(bench, home, "wrappedBytes", turn)).flushes)
}
