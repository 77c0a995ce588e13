/** Reads what follows `/loop`. */
import * as Result from "effect/Result"
import { type Parsed, plainCharacters, takeInterval } from "@acp-lifetime/shared/quantities"
import { excerpt } from "@acp-lifetime/shared/excerpt"

/** `text` is the prompt or command to repeat, as it was typed. */
export interface LoopLine {
  readonly milliseconds: number
  readonly times: number | undefined
  readonly text: string
}

// Some keyboards turn two hyphens into a dash.
const timesOption = /^(?:--?|[–—])times(?:\s*=\s*|\s+|$)(\S*)\s*/i

const takeTimes = (text: string): Parsed<{ readonly times: number | undefined; readonly rest: string }> => {
  const [option, count = ""] = timesOption.exec(plainCharacters(text)) ?? []
  if (option === undefined) return Result.succeed({ times: undefined, rest: text })
  if (/^0*[1-9]\d{0,8}$/.test(count)) return Result.succeed({ times: Number(count), rest: text.slice(option.length) })
  return Result.fail(`\`--times\` takes a whole number above zero, and got "${excerpt(count)}".`)
}

/** Reads `INTERVAL [--times N] TEXT`. The option may also come first, and "every" may precede the interval. */
export const parseLoopLine = (line: string): Parsed<LoopLine> =>
  Result.gen(function* () {
    const before = yield* takeTimes(line.trim())
    const { milliseconds, rest } = yield* takeInterval(before.rest.replace(/^every\s+/i, ""))
    const after = before.times === undefined ? yield* takeTimes(rest) : { times: before.times, rest }
    const text = after.rest
    const [option] = /^(?:--|[–—])[a-z]\S*/i.exec(text) ?? []
    if (option)
      return yield* Result.fail(`"${excerpt(option)}" is not expected there. The one option is \`--times N\`.`)
    // After a command, the same words are that command's arguments.
    if (after.times === undefined && !text.startsWith("/") && /\s(?:--|[–—])times[\s=]\d+$/i.test(text)) {
      return yield* Result.fail(
        "`--times` is ambiguous at the end, where it could be part of the prompt. Put it first.",
      )
    }
    return { milliseconds, times: after.times, text }
  })

/** Reads `off [N]`, which names one loop or all of them. A line that does not ask to end a loop gives `undefined`. */
export const parseLoopsToEnd = (line: string): Parsed<number | "all"> | undefined => {
  const [off, which = "all"] = /^(?:off|stop|cancel|clear)(?:\s+(.+))?$/is.exec(plainCharacters(line).trim()) ?? []
  if (off === undefined) return undefined
  if (/^all$/i.test(which)) return Result.succeed("all")
  const [, number] = /^(?:loop\s*)?#?(\d{1,9})\.?$/i.exec(which) ?? []
  if (number !== undefined) return Result.succeed(Number(number))
  return Result.fail(
    `\`/loop off\` takes the number of one loop, and got "${excerpt(which)}". \`/loop\` lists the loops.`,
  )
}
