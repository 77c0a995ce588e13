/**
 * `npm run schedules [-- --count N --from SEED --jobs N]` runs many schedules, and `-- --seed N` replays one. Each seed
 * runs in both versions of ACP, or in the one that `--acp` names.
 */
import { availableParallelism } from "node:os"
import { parseArgs } from "node:util"
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads"
import type { Version } from "./editor.ts"
import { describeBreach, type Result, runSchedule } from "./schedule.ts"

interface Share {
  readonly first: number
  readonly stride: number
  readonly end: number
  readonly versions: ReadonlyArray<Version>
}

/** The first run that breaks something, or else the last. */
async function runIn(versions: ReadonlyArray<Version>, seed: number): Promise<Result> {
  const [version = 1, ...others] = versions
  const result = await runSchedule(seed, version)
  return result.breach || others.length === 0 ? result : runIn(others, seed)
}

async function work({ first, stride, end, versions }: Share): Promise<void> {
  for (let seed = first; seed < end; seed += stride) {
    const result = await runIn(versions, seed)
    parentPort?.postMessage(result.breach && result)
  }
}

async function replay(versions: ReadonlyArray<Version>, seed: number): Promise<void> {
  const result = await runIn(versions, seed)
  console.log([JSON.stringify(result.plan), ...result.trace].join("\n"))
  console.log(result.breach ? describeBreach(result) : `Seed ${seed} breaks nothing.`)
  process.exit(result.breach ? 1 : 0)
}

function fail(message: string, code = 1): never {
  console.log(message)
  process.exit(code)
}

function runAll(versions: ReadonlyArray<Version>, from: number, count: number, jobs: number): void {
  let done = 0
  const progress = (): string => `${done} of ${count} seeds, ${Math.round(done / process.uptime())} a second`
  const ticker = setInterval(() => console.log(progress()), 10_000)
  for (let job = 0; job < Math.min(jobs, count); job++) {
    const share: Share = { first: from + job, stride: jobs, end: from + count, versions }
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
  const { values } = parseArgs({ options: { acp: text, count: text, from: text, jobs: text, seed: text } })
  const whole = (name: keyof typeof values, least: number, otherwise: number): number => {
    const given = values[name]?.replaceAll(/[\s,_]/g, "") ?? String(otherwise)
    if (/^\d{1,9}$/.test(given) && Number(given) >= least) return Number(given)
    return fail(`--${name} takes a whole number from ${least} to 999999999, and got "${values[name]}".`, 2)
  }
  const versions = ([1, 2] as const).filter((version) => (values.acp ?? String(version)) === String(version))
  if (versions.length === 0) fail(`--acp takes 1 or 2, and got "${values.acp}".`, 2)
  if (values.seed !== undefined) return replay(versions, whole("seed", 0, 0))
  runAll(versions, whole("from", 0, 0), whole("count", 1, 100_000), whole("jobs", 1, availableParallelism()))
}

await (isMainThread ? main() : work(workerData as Share))
