/** The library's own cost, which a real server hides: recorded events from a loopback source, through the built command. */
import type { Measure } from "./bench.ts"
import { begin, rigOf, type Setup, setupOf } from "./rig.ts"
import type { Samples } from "./samples.ts"
import { halfOfRounds, type Sizes } from "./sizes.ts"
import { timed } from "./timing.ts"
import { peakMegabytes } from "./usage.ts"

const mebibyte = 2 ** 20

/** Times one amount of work and ten times as much in one session, and weighs the heap after each. */
async function growth(setup: Setup, what: keyof Sizes["growth"], size: number, samples: Samples): Promise<void> {
  await using rig = await rigOf(setup)
  const id = await rig.agent.newSession()
  const run = async (amount: number): Promise<number> => {
    const { turns, ...shape } = { turns: 1, chunks: 10, output: 10, [what]: amount }
    let millis = 0
    for (let turn = 0; turn < turns; turn++) {
      const { answer, frames } = await begin(setup, rig, id, shape)
      millis += await timed(() => Promise.all([answer, rig.source.play(frames, rig.agent.text)]))
    }
    return millis
  }
  for (let warmUp = 0; warmUp < 3; warmUp++) await run(size)
  for (const [series, amount] of Object.entries({ small: size, large: 10 * size })) {
    samples.add(`${what}Time`, series, await run(amount))
    samples.add(`${what}Heap`, series, await rig.agent.heapMegabytes())
  }
}

/** The peak memory of an agent whose client reads nothing during a turn, and then reads all of it. */
async function stalledPeak(setup: Setup, results: number): Promise<number> {
  await using rig = await rigOf(setup)
  const { agent, source } = rig
  const id = await agent.newSession()
  const prompt = source.prompt(id)
  agent.process.output.pause()
  const answer = agent.prompt(id, "Replayed")
  await source.pour(id, setup.recording.toolTurn(id, await prompt, results, mebibyte))
  agent.process.output.resume()
  await answer
  if (agent.bytes < results * mebibyte) throw new Error("The stalled reader did not get all of the output.")
  return peakMegabytes(agent.pid)
}

export const linear: Measure = async (bench) => {
  const { sizes, samples } = bench
  const setup = await bench.running(setupOf)
  for (let round = 0; round < halfOfRounds(sizes); round++) {
    for (const what of ["turns", "chunks", "output"] as const) await growth(setup, what, sizes.growth[what], samples)
  }
}

export const stalled: Measure = async (bench) => {
  const { sizes, samples } = bench
  const setup = await bench.running(setupOf)
  for (let round = 0; round < halfOfRounds(sizes); round++) {
    samples.add("stalled", "small", await stalledPeak(setup, sizes.stalledResults))
    samples.add("stalled", "large", await stalledPeak(setup, 10 * sizes.stalledResults))
  }
}
