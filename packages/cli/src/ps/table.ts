/** Lays the inbox out as a table: whole for a pipe, and fitted to a terminal. */
import { sep } from "node:path"
import { styleText } from "node:util"
import type { Entry } from "@acp-lifetime/host/InboxEntry"
import { describe, type Description } from "@acp-lifetime/host/InboxText"
import { safeLine } from "@acp-lifetime/shared/terminalText"
import { type Measure, measureFor, shorten } from "./width.ts"

/** The terminal that a table has to fit. */
export interface Screen {
  readonly columns: number
  readonly rows: number
  readonly hasColour: boolean
  /** The user's home directory, which is shown as `~`. */
  readonly home: string
}

const headings = ["SESSION", "STATE", "AGE", "NEXT", "COST", "AGENT", "DIRECTORY", "TITLE", "DETAIL"] as const
type Heading = (typeof headings)[number]
type Row = Readonly<Record<Heading, string>>
type Style = Parameters<typeof styleText>[0]
type Widths = Map<Heading, number>

const headingRow = Object.fromEntries(headings.map((heading) => [heading, heading])) as Row
const gap = "  "
const shortestId = 12
/** How narrow a column of text may get before other columns are left out. */
const leastWidths: Partial<Record<Heading, number>> = { AGENT: 8, DIRECTORY: 9, TITLE: 12 }
const leftOutFirst: ReadonlyArray<Heading> = ["NEXT", "AGENT", "COST", "DIRECTORY", "AGE"]
/** The order on a second line, which begins with what is short. */
const movedInOrder: ReadonlyArray<Heading> = ["NEXT", "AGENT", "AGE", "COST", "DETAIL", "DIRECTORY"]
/** The lines of a screen that the heading, the last line and the shell's prompts take. */
const reservedRows = 4
const leastRows = 10

const colours: Partial<Record<Description["status"], Style>> = {
  waiting: ["bold", "yellow"],
  running: "cyan",
  background: "cyan",
  scheduled: "blue",
  paused: "magenta",
  done: "green",
  failed: "red",
  budget: "red",
}

function rowOf(entry: Entry, now: number): Row {
  const { status, detail, age, next, spent } = describe(entry, now)
  const { unknown = [] } = entry
  return {
    SESSION: safeLine(entry.sessionId),
    STATE: status,
    AGE: age,
    NEXT: next,
    COST: spent || (unknown.includes("cost") ? "?" : ""),
    AGENT: safeLine(entry.agent ?? ""),
    DIRECTORY: safeLine(entry.directory),
    TITLE: safeLine(entry.title ?? (unknown.includes("title") ? "?" : "")),
    DETAIL: safeLine(detail),
  }
}

/** The length at which the start of each id differs from all the others. */
function uniqueLength(ids: ReadonlyArray<string>): number {
  const longest = Math.max(...ids.map(({ length }) => length))
  const count = new Set(ids).size
  let length = shortestId
  while (length < longest && new Set(ids.map((id) => id.slice(0, length))).size < count) length += 1
  return length
}

const withTilde = (path: string, home: string): string =>
  home.length > 1 && (path === home || path.startsWith(home + sep)) ? `~${path.slice(home.length)}` : path

const widthsOf = (shown: ReadonlyArray<Heading>, rows: ReadonlyArray<Row>, measure: Measure): Widths =>
  new Map(shown.map((heading) => [heading, Math.max(heading.length, ...rows.map((row) => measure(row[heading])))]))

const totalOf = (widths: Widths): number =>
  [...widths.values()].reduce((sum, width) => sum + gap.length + width, -gap.length)

/** Leaves columns out until the others can fit, and then narrows those of text, the widest first. */
function fit(natural: Widths, columns: number): Widths {
  const widths = new Map(natural)
  if (totalOf(widths) > columns) widths.delete("DETAIL")
  const leastOf = (heading: Heading, width: number): number => Math.min(width, leastWidths[heading] ?? width)
  const least = (): Widths => new Map([...widths].map(([heading, width]) => [heading, leastOf(heading, width)]))
  for (const heading of leftOutFirst) if (totalOf(least()) > columns) widths.delete(heading)
  // The title gets twice the room of the others.
  const weightOf = ([heading, width]: [Heading, number]): number => (heading === "TITLE" ? width / 2 : width)
  while (totalOf(widths) > columns) {
    const [widest] = [...widths]
      .filter(([heading, width]) => width > leastOf(heading, width))
      .toSorted((a, b) => weightOf(b) - weightOf(a))
    if (!widest) break
    widths.set(widest[0], widest[1] - 1)
  }
  return widths
}

const lineOf = (row: Row, widths: Widths, measure: Measure): string =>
  Array.from(widths, ([heading, width]) => {
    const text = shorten(row[heading] || "-", width, measure, heading === "DIRECTORY" ? "end" : "start")
    return text + " ".repeat(Math.max(0, width - measure(text)))
  })
    .join(gap)
    .trimEnd()

const measureOf = (rows: ReadonlyArray<Row>): Promise<Measure> => measureFor(rows.flatMap((row) => Object.values(row)))

/** Every entry on one line, with every column and all of its text. */
export async function wholeTable(entries: ReadonlyArray<Entry>, now: number): Promise<string> {
  const rows = entries.map((entry) => rowOf(entry, now))
  const measure = await measureOf(rows)
  const widths = widthsOf(headings, rows, measure)
  return [headingRow, ...rows].map((row) => lineOf(row, widths, measure)).join("\n")
}

/** The table for a terminal. What does not fit beside a session goes on a second line, under it. */
export async function fittedTable(entries: ReadonlyArray<Entry>, now: number, screen: Screen): Promise<string> {
  const height = Math.max(leastRows, screen.rows - reservedRows)
  const idLength = uniqueLength(entries.map(({ sessionId }) => sessionId))
  const rows = entries
    .filter(({ state }, index) => index < height || state === "waiting")
    .map(({ sessionId, directory, ...entry }) =>
      rowOf({ ...entry, sessionId: sessionId.slice(0, idLength), directory: withTilde(directory, screen.home) }, now),
    )
  const measure = await measureOf(rows)
  const used = headings.filter((heading) => rows.some((row) => row[heading] !== ""))
  const widths = fit(widthsOf(used, rows, measure), screen.columns)
  const paint = (style: Style | undefined, text: string): string =>
    screen.hasColour && style ? styleText(style, text, { validateStream: false }) : text
  const clip = (line: string): string => shorten(line, screen.columns, measure)

  const linesOf = (row: Row): ReadonlyArray<string> => {
    const line = clip(lineOf(row, widths, measure))
    const stateAt = row.SESSION.length
    const state = paint(colours[row.STATE as Description["status"]], row.STATE)
    const painted = line.slice(0, stateAt) + line.slice(stateAt).replace(row.STATE, state)
    const named = { ...row, NEXT: row.NEXT && `next ${row.NEXT}` }
    const rest = movedInOrder.flatMap((heading) => (widths.has(heading) ? [] : named[heading] || []))
    return rest.length === 0 ? [painted] : [painted, clip(`  └ ${rest.join(" · ")}`)]
  }

  // The sessions that wait come first, and must not be scrolled away by the others.
  let room = height
  const shown = rows.flatMap((row) => {
    const lines = linesOf(row)
    room -= lines.length
    return room >= 0 || row.STATE === "waiting" ? [lines] : []
  })
  const more = entries.length - shown.length
  const footer = more > 0 ? [paint("dim", clip(`${more} more: acp-lifetime ps | less -S`))] : []
  return [paint("dim", clip(lineOf(headingRow, widths, measure))), ...shown.flat(), ...footer].join("\n")
}
