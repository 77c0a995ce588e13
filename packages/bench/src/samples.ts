/** Measurements, by measure and by contestant. */
export interface Summary {
  readonly median: number
  /** The quartiles. */
  readonly low: number
  readonly high: number
}

export function summarize(values: ReadonlyArray<number>): Summary {
  const sorted = values.toSorted((a, b) => a - b)
  const quantile = (share: number): number => {
    const position = (sorted.length - 1) * share
    const [below = NaN, above = below] = sorted.slice(Math.floor(position))
    return below + (above - below) * (position % 1)
  }
  return { median: quantile(0.5), low: quantile(0.25), high: quantile(0.75) }
}

export class Samples {
  readonly #values = new Map<string, Array<number>>()

  add(measure: string, series: string, value: number): void {
    const key = `${measure}/${series}`
    this.#values.set(key, [...(this.#values.get(key) ?? []), value])
  }

  get(measure: string, series: string): Summary | undefined {
    const values = this.#values.get(`${measure}/${series}`)
    return values && summarize(values)
  }
}

/** The items, beginning at a different one for each `turn`, so that none always goes first. */
export const rotated = <A>(items: ReadonlyArray<A>, turn: number): Array<A> => [
  ...items.slice(turn % items.length),
  ...items.slice(0, turn % items.length),
]
