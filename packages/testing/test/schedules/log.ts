/** What every kind of schedule keeps: the trace of what happened, and the first promise that was broken. */
export interface Breach {
  readonly check: string
  readonly message: string
}

export class Log {
  readonly trace: Array<string> = []
  readonly now: () => number
  breach: Breach | undefined

  constructor(now: () => number) {
    this.now = now
  }

  note(line: string): void {
    if (!this.breach) this.trace.push(`${String(this.now()).padStart(7)} ms  ${line}`)
  }

  /** `check` is the number of an invariant, or the name of another promise. */
  hold(check: number | string, holds: unknown, message: string): void {
    if (!holds) this.breach ??= { check: typeof check === "number" ? `invariant ${check}` : check, message }
  }
}

/** The model's text is made of numbered tokens, so that a lost or repeated piece can be named. */
export const tokensOf = (text: string): ReadonlyArray<string> => text.match(/<\d+>/g) ?? []

/** Whether each token comes once, and after those that the model said before it. */
export function inOrder(tokens: ReadonlyArray<string>): boolean {
  const numbers = tokens.map((token) => Number(token.slice(1, -1)))
  return numbers.every((number, index) => index === 0 || number > numbers[index - 1]!)
}
