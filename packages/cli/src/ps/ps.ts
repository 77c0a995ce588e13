/** The subcommand `ps`. `bin.ts` runs it directly, so nothing in this folder may load Effect. */
import { homedir } from "node:os"
import { safeLine } from "@acp-lifetime/shared/terminalText"
import { gather } from "./gather.ts"
import { fittedTable, type Screen, wholeTable } from "./table.ts"

/** JSON escapes only the first 32 control characters by itself. */
const toJson = (value: unknown): string =>
  JSON.stringify(value, null, 2).replaceAll(
    /[\u007F-\u009F\u2028\u2029\p{Bidi_Control}]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  )

function screenOf({ isTTY, columns, rows }: NodeJS.WriteStream): Screen | undefined {
  if (!isTTY) return undefined
  const hasColour = !process.env.NO_COLOR && process.env.TERM !== "dumb"
  // A pseudo-terminal that was given no size has 0 columns.
  return { columns: columns || 80, rows: rows || 24, hasColour, home: homedir() }
}

async function listing(json: boolean): Promise<string> {
  const now = Date.now()
  const { entries, hosts, warnings } = await gather(now)
  for (const warning of warnings) console.error(`acp-lifetime: warning: ${safeLine(warning)}`)
  if (json) return toJson(entries)
  if (entries.length === 0) return hosts.length > 0 ? "The host has no sessions." : "No host is running."
  const screen = screenOf(process.stdout)
  return screen ? fittedTable(entries, now, screen) : wholeTable(entries, now)
}

/** Prints the inbox. A failure is printed too, and sets the exit code. */
export async function runPs(json: boolean): Promise<void> {
  try {
    console.log(await listing(json))
  } catch (error) {
    console.error(`acp-lifetime: error: ${safeLine((error as Error).message)}`)
    process.exitCode = 1
  }
}
