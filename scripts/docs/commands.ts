/** Finds the subcommands, flags and npm scripts that the docs use and that do not exist. */
import type { Page } from "./page.ts"

export interface Known {
  /** The flags of each subcommand. Those of the bare command are under the empty name. */
  readonly flags: ReadonlyMap<string, ReadonlySet<string>>
  readonly scripts: ReadonlySet<string>
}

/** Splits a line into its commands, and each of those into its words. Quoted text stays within one word. */
function commandsIn(line: string): Array<Array<string>> {
  const commands: Array<Array<string>> = [[]]
  for (const [word] of line.matchAll(/(?:'[^']*'|"[^"]*"|[^\s|&;()[\]'"])+|[|&;()]/g)) {
    if (word.startsWith("#")) break
    if (/^[|&;()]$/.test(word)) commands.push([])
    else if (commands.at(-1)?.length || !/^(\w+=|npx$)/.test(word)) commands.at(-1)?.push(word)
  }
  return commands
}

/** A word such as `NAME` or `…` stands for whatever the reader chooses. */
const isPlaceholder = (word: string): boolean => /[A-Z…]/.test(word)

function argumentFaults(words: ReadonlyArray<string>, known: Known): Array<string> {
  const own = words.includes("--") ? words.slice(0, words.indexOf("--")) : words
  const subcommand = own[0] === undefined || own[0].startsWith("-") ? "" : own[0]
  const flags = known.flags.get(subcommand)
  if (flags === undefined) return isPlaceholder(subcommand) ? [] : [`the subcommand ${subcommand}`]
  return own
    .flatMap((word) => /^--?[a-z][\w-]*/.exec(word)?.[0] ?? [])
    .filter((flag) => !flags.has(flag))
    .map((flag) => `the flag ${flag}`)
}

function faultsOf(words: ReadonlyArray<string>, known: Known): Array<string> {
  const [program = "", ...rest] = words
  if (program === "acp-lifetime") return argumentFaults(rest, known)
  if (program !== "npm" || rest[0] !== "run") return []
  const script = rest.slice(1).find((word) => !word.startsWith("-"))
  return script === undefined || isPlaceholder(script) || known.scripts.has(script) ? [] : [`the script ${script}`]
}

export function commandFaults(page: Page, known: Known): Array<string> {
  // Prose leaves out the program's name, as in `run --detach`.
  const whole = (span: string): string =>
    known.flags.has(/^(\w+) --\w/.exec(span)?.[1] ?? "none") ? `acp-lifetime ${span}` : span
  return [...page.shellLines, ...page.spans.map(whole)].flatMap((line) =>
    commandsIn(line)
      .flatMap((words) => faultsOf(words, known))
      .map((what) => `${page.path}: ${what} does not exist, in: ${line}`),
  )
}
