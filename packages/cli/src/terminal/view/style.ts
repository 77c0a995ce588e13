/** Colours, and other small parts of what the terminal's subcommands print. */
import { safeLine } from "@acp-lifetime/shared/terminalText"

const codes = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, cyan: 36 } as const

export type Colour = keyof typeof codes

/** Colours text that is already safe to print. */
export type Style = (colour: Colour, text: string) => string

export const styleOf = (stream: NodeJS.WriteStream): Style =>
  stream.isTTY && !process.env.NO_COLOR && process.env.TERM !== "dumb"
    ? (colour, text) => text.replaceAll(/[^\n]+/g, (line) => `\u001B[${codes[colour]}m${line}\u001B[0m`)
    : (_, text) => text

/** Begins each line with a margin, and ends the last one. */
export const withMargin = (margin: string, text: string): string =>
  text
    .replace(/\n+$/, "")
    .split("\n")
    .map((line) => `${margin}${line}\n`)
    .join("")

/** A command line that a user can copy. An agent chooses a session's id, so the id is quoted if a shell would read it. */
export function commandFor(subcommand: string, sessionId: string): string {
  const id = /^\w[\w.:-]*$/.test(sessionId) ? sessionId : `'${safeLine(sessionId).replaceAll("'", "'\\''")}'`
  return `acp-lifetime ${subcommand} ${id}`
}
