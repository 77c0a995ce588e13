/** `npm run schedules [-- --count N --from SEED --jobs N]` runs many schedules, and `-- --seed N` replays one. */
import { availableParallelism } from "node:os"
import { parseArgs } from "node:util"
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads"
import { describeBreach, type Result, runSchedule } from "./schedule.ts"

interface Share {
  readonly first: number
  readonly stride: number
  readonly end: number
}

async function work({ first, stride, end }: Share): Promise<void> {
  for (let seed = first; seed < end; seed += stride) {
    const result = await runSchedule(seed)
    parentPort?.postMessage(result.breach && result)
  }
}

async function replay(seed: number): Promise<void> {
  const result = await runSchedule(seed)
  console.log([JSON.stringify(result.plan), ...result.trace].join("\n"))
  console.log(result.breach ? describeBreach(result) : `Seed ${seed} breaks nothing.`)
  process.exit(result.breach ? 1 : 0)
}

function fail(message: string, code = 1): never {
  console.log(message)
  process.exit(code)
}

function runAll(from: number, count: number, jobs: number): void {
  let done = 0
  const progress = (): string => `${done} of ${count} schedules, ${Math.round(done / process.uptime())} a second`
  const ticker = setInterval(() => console.log(progress()), 10_000)
  for (let job = 0; job < Math.min(jobs, count); job++) {
    const share: Share = { first: from + job, stride: jobs, end: from + count }
    let seed = share.first
    const crashed = (why: unknown): never =>
      fail(`Seed ${seed} did not finish: ${String(why)}\nReplay it with: npm run schedules -- --seed ${seed}`)
    new Worker(import.meta.filename, { workerData: share })
      .on("error", crashed)
      .on("exit", () => seed < share.end && crashed("it waits for ever"))
      .on("message", (failed: Result | undefined) => {
        if (failed) fail(describeBreach(failed))
        seed += jobs
        if (++done < count) return
        clearInterval(ticker)
        console.log(`${progress()}. No invariant is broken.`)
      })
  }
}

async function main(): Promise<void> {
  const text = { type: "string" } as const
  const { values } = parseArgs({ options: { count: text, from: text, jobs: text, seed: text } })
  const whole = (name: keyof typeof values, least: number, otherwise: number): number => {
    const given = values[name]?.replaceAll(/[\s,_]/g, "") ?? String(otherwise)
    if (/^\d{1,9}$/.test(given) && Number(given) >= least) return Number(given)
    return fail(`--${name} takes a whole number from ${least} to 999999999, and got "${values[name]}".`, 2)
  }
  if (values.seed !== undefined) return replay(whole("seed", 0, 0))
  runAll(whole("from", 0, 0), whole("count", 1, 100_000), whole("jobs", 1, availableParallelism()))
}

await (isMainThread ? main() : work(workerData as Share))
