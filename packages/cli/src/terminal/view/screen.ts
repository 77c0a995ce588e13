/** Text that scrolls, above a few rows that are drawn anew each time: a line in progress, a status, and what the user types. */
import stringWidth from "string-width"
import type { Style } from "./style.ts"

/** A line that is being typed. `cursor` is an index in `text`. */
export interface Typing {
  readonly prompt: string
  readonly text: string
  readonly cursor: number
}

export interface Footer {
  readonly status?: string | undefined
  readonly typing?: Typing | undefined
}

/** Adds text, and replaces the footer. All of it must be safe to print. */
export type Draw = (text: string, footer: Footer) => void

/** A longer line in progress shows only its end, until it is complete. */
const mostRows = 12

const graphemes = new Intl.Segmenter()

/** Breaks a line into rows, so that the terminal never wraps one, and their number is known. */
function rowsOf(line: string, width: number): Array<string> {
  const rows: Array<string> = []
  let [row, used] = ["", 0]
  for (const { segment } of graphemes.segment(line.replaceAll("\t", " "))) {
    // Terminals differ in how wide they draw a joined emoji, so each of its parts is counted.
    const parts = Array.from(segment).reduce((sum, part) => sum + stringWidth(part), 0)
    const needed = Math.max(parts, stringWidth(segment))
    if (used + needed > width) {
      rows.push(row)
      ;[row, used] = ["", 0]
    }
    row += segment
    used += needed
  }
  return [...rows, row]
}

/** For a terminal that cannot move its cursor. It has no status, and echoes what is typed by itself. */
export function plainScreen(stream: NodeJS.WriteStream): Draw {
  let shownPrompt: string | undefined
  return (text, { typing }) => {
    const needsPrompt = typing && (text.endsWith("\n") || typing.prompt !== shownPrompt)
    shownPrompt = typing?.prompt
    stream.write(text + (needsPrompt ? typing.prompt : ""))
  }
}

export function liveScreen(stream: NodeJS.WriteStream, style: Style): Draw {
  let unfinished = ""
  let rowsAboveCursor = 0
  return (text, { status, typing }) => {
    const width = (stream.columns || 80) - 1
    const room = Math.max(1, Math.min(mostRows, ((stream.rows || 24) - 2) >> 1))
    const all = unfinished + text
    const complete = all.slice(0, all.lastIndexOf("\n") + 1)
    unfinished = all.slice(complete.length)

    // Cutting at a multiple of the width keeps the rows still while the line grows.
    const skipped = Math.max(0, Math.floor(unfinished.length / width) - room) * width
    const rows = unfinished === "" ? [] : rowsOf(unfinished.slice(skipped).toWellFormed(), width).slice(-room)
    if (status) rows.push(style("dim", rowsOf(status.slice(0, 2 * width), width)[0] ?? ""))
    let cursor = { row: rows.length, column: 0 }
    if (typing) {
      const before = rowsOf(typing.prompt + typing.text.slice(0, typing.cursor), width)
      const first = Math.max(0, before.length - room)
      cursor = { row: rows.length + before.length - 1 - first, column: stringWidth(before.at(-1) ?? "") }
      rows.push(...rowsOf(typing.prompt + typing.text, width).slice(first, first + room))
    } else rows.push("")

    const move = (count: number, direction: "A" | "C"): string => (count > 0 ? `\u001B[${count}${direction}` : "")
    const erase = `\r${move(rowsAboveCursor, "A")}\u001B[J`
    const place = typing ? `\r${move(rows.length - 1 - cursor.row, "A")}${move(cursor.column, "C")}` : ""
    rowsAboveCursor = cursor.row
    stream.write(erase + complete + rows.join("\n") + place)
  }
}
