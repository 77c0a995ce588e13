/** The checks that a plant is put to. Each is imported only when it runs, so that a plant can edit its source first. */
export type Checker = "search" | "solo" | "shared" | "agents"

export interface Finding {
  readonly check: string
  readonly message: string
  /** The scene or the seed. */
  readonly where: string
}

const seedsOfEachKind = 1500

async function searched(only: string | undefined): Promise<Finding | undefined> {
  const { quick, search } = await import("../../../core/test/search/bounds.ts")
  for (const scene of quick.filter((it) => (only ?? it.name) === it.name)) {
    const { violation } = search(scene)
    if (violation) return { ...violation, where: scene.name }
  }
  return undefined
}

async function scheduled(seeds: ReadonlyArray<number>, kind: 1 | "agents"): Promise<Finding | undefined> {
  const { runSchedule } = await import("../schedules/schedule.ts")
  for (const seed of seeds) {
    const { breach } = await runSchedule(seed, kind)
    if (breach) return { ...breach, where: String(seed) }
  }
  return undefined
}

/** Gives the checker's first finding. With `only` it runs just that scene or seed. */
export function runChecker(checker: Checker, only?: string): Promise<Finding | undefined> {
  if (checker === "search") return searched(only)
  const seeds = Array.from({ length: seedsOfEachKind }, (_, index) => 2 * index + (checker === "shared" ? 1 : 0))
  return scheduled(only === undefined ? seeds : [Number(only)], checker === "agents" ? "agents" : 1)
}
