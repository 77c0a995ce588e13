/** Arithmetic on tokens. */

/** The fields of `SessionEvent.Usage`. */
type Usage = Readonly<Record<"input" | "output" | "reasoning" | "cacheRead" | "cacheWrite", number>>

/** Adds one model call to the sum so far, if there is one. */
export const sumOf = (sum: Usage | undefined, step: Usage): Usage =>
  sum
    ? {
        input: sum.input + step.input,
        output: sum.output + step.output,
        reasoning: sum.reasoning + step.reasoning,
        cacheRead: sum.cacheRead + step.cacheRead,
        cacheWrite: sum.cacheWrite + step.cacheWrite,
      }
    : step
