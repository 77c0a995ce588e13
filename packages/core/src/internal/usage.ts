/** Arithmetic on tokens. */
import type { Usage } from "../SessionEvent.ts"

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
