/**
 * `npm run schedules [-- --count N --from SEED --jobs N]` runs many schedules, and `-- --seed N` replays one. Each seed
 * runs in both versions of ACP and on two agents, or as the one kind that `--kind` names.
 */
import { availableParallelism } from "node:os"
import { parseArgs } from "node:util"
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads"
import { describeBreach, type Kind, type Result, runSchedule } from "./schedule.ts"

interface Share {
  readonly first: number
  readonly stride: number
  readonly end: number
  readonly kinds: ReadonlyArray<Kind>
}

/** The first run that breaks something, or else the last. */
async function runIn(kinds: ReadonlyArray<Kind>, seed: number): Promise<Result> {
  const [kind = 1, ...others] = kinds
  const result = await runSchedule(seed, kind)
  return result.breach || others.length === 0 ? result : runIn(others, seed)
}

async function work({ first, stride, end, kinds }: Share): Promise<void> {
  for (let seed = first; seed < end; seed += stride) {
    const result = await runIn(kinds, seed)
    parentPort?.postMessage(result.breach && result)
  }
}

async function replay(kinds: ReadonlyArray<Kind>, seed: number): Promise<void> {
  const result = await runIn(kinds, seed)
  console.log([JSON.stringify(result.plan), ...result.trace].join("\n"))
  console.log(result.breach ? describeBreach(result) : `Seed ${seed} breaks nothing.`)
  process.exit(result.breach ? 1 : 0)
}

function fail(message: string, code = 1): never {
  console.log(message)
  process.exit(code)
}

function runAll(kinds: ReadonlyArray<Kind>, from: number, count: number, jobs: number): void {
  let done = 0
  const progress = (): string => `${done} of ${count} seeds, ${Math.round(done / process.uptime())} a second`
  const ticker = setInterval(() => console.log(progress()), 10_000)
  for (let job = 0; job < Math.min(jobs, count); job++) {
    const share: Share = { first: from + job, stride: jobs, end: from + count, kinds }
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
  const { values } = parseArgs({ options: { kind: text, count: text, from: text, jobs: text, seed: text } })
  const whole = (name: keyof typeof values, least: number, otherwise: number): number => {
    const given = values[name]?.replaceAll(/[\s,_]/g, "") ?? String(otherwise)
    if (/^\d{1,9}$/.test(given) && Number(given) >= least) return Number(given)
    return fail(`--${name} takes a whole number from ${least} to 999999999, and got "${values[name]}".`, 2)
  }
  const kinds = ([1, 2, "agents"] as const).filter((kind) => (values.kind ?? String(kind)) === String(kind))
  if (kinds.length === 0) fail(`--kind takes 1, 2 or agents, and got "${values.kind}".`, 2)
  if (values.seed !== undefined) return replay(kinds, whole("seed", 0, 0))
  runAll(kinds, whole("from", 0, 0), whole("count", 1, 100_000), whole("jobs", 1, availableParallelism()))
}

await (isMainThread ? main() : work(workerData as Share))
