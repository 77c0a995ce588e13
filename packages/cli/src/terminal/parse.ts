/** Parses the command line of a terminal subcommand. Loading Effect's parser would take longer than a short turn does. */
import { parseArgs } from "node:util"
import type { Name } from "./names.ts"
import { type FlagSyntax, type Input, logLevelFlag, type Syntax, syntax } from "./syntax.ts"

/** A mistake of the user's, which exits with 2. Its message says what to do. */
export class UsageError extends Error {}

/** An argument such as "- first item" or "-3" is text, though it begins like a flag. */
const looksLikeFlag = (word: string): boolean => /^--?[a-z][^\s=]*(=|$)/i.test(word)
/** No argument can hold this character, so it can mark those that are text. */
const textMark = "\0"
const unmarked = (word: string): string => word.replace(textMark, "")

function valueOf(name: string, flag: FlagSyntax, typed: string | undefined): string | boolean {
  if (flag.value === undefined) {
    if (typed !== undefined) throw new UsageError(`--${name} takes no value.`)
    return true
  }
  if (typed === undefined || looksLikeFlag(typed))
    throw new UsageError(`--${name} needs a value: --${name} ${flag.value}.`)
  const value = unmarked(typed).trim()
  // An empty cap gets a message of its own.
  if (value === "" && name !== "budget") throw new UsageError(`--${name} is empty.`)
  if (!flag.choices) return value
  if (flag.choices.includes(value.toLowerCase())) return value.toLowerCase()
  throw new UsageError(`--${name} takes one of ${flag.choices.join(", ")}, and not "${value}".`)
}

/** `args` are the words after the subcommand's name. */
export function parse<N extends Name>(name: N, args: ReadonlyArray<string>): Input<N> {
  const { flags: ownFlags, arguments: places, examples }: Syntax = syntax[name]
  const known: Syntax["flags"] = { ...ownFlags, "log-level": logLevelFlag }
  const end = name === "run" ? args.indexOf("--") : -1
  const own = end < 0 ? args : args.slice(0, end)
  const options = Object.entries(known).map(
    ([key, { value, short }]) => [key, { type: value ? "string" : "boolean", ...(short && { short }) }] as const,
  )
  const { tokens } = parseArgs({
    args: own.map((word) => (word === "--" || looksLikeFlag(word) ? word : textMark + word)),
    options: Object.fromEntries(options),
    strict: false,
    tokens: true,
  })
  const flags: Record<string, string | boolean | Array<string | boolean>> = {}
  const words: Array<string> = []
  for (const token of tokens) {
    if (token.kind === "positional") words.push(unmarked(token.value))
    if (token.kind !== "option") continue
    const flag = Object.hasOwn(known, token.name) ? known[token.name] : undefined
    if (!flag) throw new UsageError(`${name} has no flag ${token.rawName}. See "acp-lifetime ${name} --help".`)
    const [earlier, value] = [flags[token.name], valueOf(token.name, flag, token.value)]
    if (earlier !== undefined && flag.value && !flag.repeats) throw new UsageError(`Give --${token.name} only once.`)
    flags[token.name] = flag.repeats ? [earlier ?? [], value].flat() : value
  }
  const [first, ...rest] = words
  const [firstPlace, secondPlace] = Object.keys(places)
  const example = `as in: acp-lifetime ${name} ${examples[0][1]}`
  if (first === undefined && end >= 0 && args[end + 1]?.startsWith("-")) {
    throw new UsageError(`What follows -- is the agent. Give the prompt before it, also one that begins with a dash.`)
  }
  if (!first?.trim()) {
    const hint = firstPlace === "SESSION" ? ` ("acp-lifetime ps" lists them)` : ""
    throw new UsageError(`Give a ${firstPlace?.toLowerCase()}${hint}, ${example}`)
  }
  if (rest.length > 0 && !secondPlace) throw new UsageError(`${name} takes one session, ${example}`)
  return { flags: flags as object as Input<N>["flags"], first, rest, agent: end < 0 ? undefined : args.slice(end + 1) }
}

/** The value of a flag that counts something. */
export function countOf(name: string, typed: string | undefined): number | undefined {
  if (typed === undefined) return undefined
  if (/^\d{1,9}$/.test(typed) && Number(typed) > 0) return Number(typed)
  throw new UsageError(`--${name} takes a whole number above zero, and not "${typed}".`)
}

/** The same as the default of `Limits.promptSize`. Reading stops here, so that a stream with no end is refused too. */
const mostMebibytes = 24

async function readStdin(): Promise<string> {
  const chunks: Array<Buffer> = []
  let size = 0
  for await (const chunk of process.stdin as AsyncIterable<Buffer>) {
    chunks.push(chunk)
    size += chunk.length
    if (size > mostMebibytes * 2 ** 20) {
      throw new UsageError(`Stdin has more than ${mostMebibytes} MiB. Save it in a file, and name that in the prompt.`)
    }
  }
  const bytes = Buffer.concat(chunks)
  // PowerShell and Notepad save UTF-16 with this mark.
  const text = new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf-16le" : "utf-8").decode(bytes)
  if (text.includes("\0")) throw new UsageError("Stdin is not text. Save it in a file, and name that in the prompt.")
  return text
}

/** The text of a prompt. For `-` it is read from stdin. */
export async function promptOf(typed: string): Promise<string> {
  if (typed !== "-") return typed
  if (process.stdin.isTTY) process.stderr.write("Type the prompt, and end it with Ctrl-D.\n")
  const prompt = (await readStdin()).replaceAll("\r\n", "\n").trimEnd()
  if (prompt === "") throw new UsageError("Stdin is empty. Pipe the prompt in, or give it in the place of -.")
  return prompt
}
