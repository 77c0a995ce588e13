/** A breadth-first walk of every state that some moves can reach. It knows nothing of turns. */

/** A broken promise. `check` names it. */
export class Violation extends Error {
  readonly check: string

  constructor(check: string, message: string) {
    super(message)
    this.check = check
  }
}

/** `apply` changes a shallow copy of the state, and throws a `Violation` if that breaks a promise. */
export type Move<S> = readonly [label: string, apply: (state: S) => void]

export interface Report {
  readonly states: number
  readonly moves: number
  /** With the shortest path to it. */
  readonly violation?: { readonly check: string; readonly message: string; readonly path: ReadonlyArray<string> }
}

/** No shortest path is this long, unless the states never run out. */
const depthLimit = 200

interface Numbered<S> {
  readonly state: S
  readonly numbers: ReadonlyArray<number>
}

/** Numbers each distinct value of a field, so that a key is short and exact, and equal values share their memory. */
function makeNumbering<S extends object>(sample: S) {
  const fields = Object.keys(sample) as Array<keyof S>
  const known = new Map<string | undefined, readonly [number, unknown]>()
  const number = (state: S, from?: Numbered<S>): Numbered<S> => ({
    state,
    numbers: fields.map((field, index) => {
      if (from && from.state[field] === state[field]) return from.numbers[index]!
      const text = JSON.stringify(state[field])
      let entry = known.get(text)
      if (!entry) known.set(text, (entry = [known.size, state[field]]))
      state[field] = entry[1] as S[keyof S]
      return entry[0]
    }),
  })
  return { number, keyOf: ({ numbers }: Numbered<S>): string => numbers.join() }
}

/** A state on a loop, if there is one. The moves of state `n` are `targets[offsets[n]]` up to `offsets[n + 1]`. */
function findLoop(offsets: ReadonlyArray<number>, targets: ReadonlyArray<number>): number | undefined {
  const [unseen, onPath, finished] = [0, 1, 2]
  const status = new Uint8Array(offsets.length)
  const visit = (id: number): number | undefined => {
    if (status[id] !== unseen) return status[id] === onPath ? id : undefined
    status[id] = onPath
    for (let edge = offsets[id]!; edge < offsets[id + 1]!; edge++) {
      const found = visit(targets[edge]!)
      if (found !== undefined) return found
    }
    status[id] = finished
    return undefined
  }
  return visit(0)
}

/** Every run must be finite, so a loop is a violation too. `movesOf` may throw one for the state that it is given. */
export function walk<S extends object>(start: S, movesOf: (state: S) => ReadonlyArray<Move<S>>): Report {
  const { number, keyOf } = makeNumbering(start)
  const first = number(start)
  const ids = new Map([[keyOf(first), 0]])
  const parents = [0]
  const labels = [""]
  const offsets = [0]
  const targets: Array<number> = []
  const pathTo = (id: number): Array<string> => (id === 0 ? [] : [...pathTo(parents[id]!), labels[id]!])
  const report = (check: string, message: string, path: Array<string>): Report => ({
    states: ids.size,
    moves: targets.length,
    violation: { check, message, path },
  })

  let id = 0
  for (let frontier = [first], depth = 0; frontier.length > 0; depth++) {
    if (depth > depthLimit) return report("progress", "the run never ends", pathTo(id))
    const next: Array<Numbered<S>> = []
    for (const from of frontier) {
      const { state } = from
      let last: string | undefined
      try {
        for (const [label, apply] of movesOf(state)) {
          last = label
          const changed = { ...state }
          apply(changed)
          const to = number(changed, from)
          const key = keyOf(to)
          const known = ids.get(key)
          targets.push(known ?? ids.size)
          if (known !== undefined) continue
          ids.set(key, ids.size)
          parents.push(id)
          labels.push(label)
          next.push(to)
        }
      } catch (error) {
        if (!(error instanceof Violation)) throw error
        return report(error.check, error.message, last === undefined ? pathTo(id) : [...pathTo(id), last])
      }
      offsets.push(targets.length)
      id++
    }
    frontier = next
  }
  const loop = findLoop(offsets, targets)
  if (loop !== undefined) return report("progress", "from here a run can go round for ever", pathTo(loop))
  return { states: ids.size, moves: targets.length }
}

export function describeViolation({ check, message, path }: NonNullable<Report["violation"]>): string {
  return [`${check}: ${message}`, ...path.map((label, index) => `${String(index + 1).padStart(4)}. ${label}`)].join(
    "\n",
  )
}
