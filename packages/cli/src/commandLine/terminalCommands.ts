/** Describes the terminal's subcommands to `--help` and to the completions. `bin.ts` runs them without this parser. */
import * as Argument from "effect/cli/Argument"
import * as Command from "effect/cli/Command"
import * as Flag from "effect/cli/Flag"
import { type FlagSyntax, notes, type Syntax, syntax } from "../terminal/syntax.ts"

function flagOf(name: string, { description, value, choices, short }: FlagSyntax): Flag.Flag<unknown> {
  const valued: Flag.Flag<unknown> = choices ? Flag.Literals(name, choices) : Flag.String(name)
  const flag: Flag.Flag<unknown> = value ? Flag.withMetavar(valued, value) : Flag.Boolean(name)
  return Flag.optional(Flag.withDescription(short ? Flag.withAlias(flag, short) : flag, description))
}

function commandOf(name: string, { description, arguments: places, flags, examples }: Syntax) {
  const words = Object.entries(places).map(([place, text], index) => {
    const word = Argument.withDescription(Argument.String(place), text)
    return index === 0 ? word : Argument.atLeast(word, 0)
  })
  return Command.make(name, { words, flags: Object.entries(flags).map((each) => flagOf(...each)) }).pipe(
    Command.withShortDescription(description),
    Command.withDescription([description, ...(notes[name] ?? [])].join("\n\n  ")),
    Command.withExamples(
      examples.map(([what, line]) => ({ description: what, command: `acp-lifetime ${name} ${line}` })),
    ),
  )
}

export const terminalCommands = Object.entries(syntax).map((each) => commandOf(...each))
