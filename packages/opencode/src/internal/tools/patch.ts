/** Reads OpenCode's unified diffs, and applies them exactly or not at all. */

/** A file before the patch, or after it. */
export type Side = "old" | "new"

interface Line {
  /** Unset for a line of context. */
  readonly only: Side | undefined
  /** With its line break. */
  readonly text: string
}

/** `old` and `new` are where each side starts in its file, from 0. */
export interface Hunk extends Readonly<Record<Side, number>> {
  readonly lines: Array<Line>
}

const header = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/

// An empty side names the line before it.
const start = (line = "1", count = "1"): number => (count === "0" ? Number(line) : Number(line) - 1)

/** The file that the patch applies to. */
export const source = (patch: string): string | undefined => /^Index: (.+)/.exec(patch)?.[1]

/** The hunks of a unified diff. */
export const parse = (patch: string): ReadonlyArray<Hunk> => {
  const hunks: Array<Hunk> = []
  const lines = patch.split("\n")
  for (const [index, line] of lines.entries()) {
    const match = header.exec(line)
    if (match !== null) hunks.push({ old: start(match[1], match[2]), new: start(match[3], match[4]), lines: [] })
    else if (/^[ +-]/.test(line)) {
      const text = line.slice(1) + (lines[index + 1]?.startsWith("\\") ? "" : "\n")
      hunks.at(-1)?.lines.push({ text, only: line[0] === "-" ? "old" : line[0] === "+" ? "new" : undefined })
    }
  }
  return hunks
}

const linesOn = (hunk: Hunk, side: Side): ReadonlyArray<Line> =>
  hunk.lines.filter(({ only }) => (only ?? side) === side)

const isBlank = (text: string): boolean => text.trim() === ""

/** The `patch` tool strips from its diff the indentation that all of the lines share. */
const strippedIndent = (hunks: ReadonlyArray<Hunk>, file: ReadonlyArray<string>, side: Side): string => {
  for (const hunk of hunks) {
    for (const [index, { text }] of linesOn(hunk, side).entries()) {
      if (!isBlank(text)) return /^[ \t]*/.exec(file[hunk[side] + index]?.slice(0, -text.length) ?? "")?.[0] ?? ""
    }
  }
  return ""
}

/** Given the whole file on one side of the change, returns the other side, if the hunks fit. */
export const apply = (hunks: ReadonlyArray<Hunk>, whole: string, side: Side): string | undefined => {
  const file: ReadonlyArray<string> = whole.match(/[^\n]*\n|[^\n]+/g) ?? []
  const indent = strippedIndent(hunks, file, side)
  const fits = (line: string, text: string): boolean =>
    line === indent + text || (indent !== "" && isBlank(line) && isBlank(text))
  let result = ""
  let position = 0
  for (const hunk of hunks) {
    if (hunk[side] < position || hunk[side] > file.length) return undefined
    result += file.slice(position, hunk[side]).join("")
    position = hunk[side]
    for (const { only, text } of hunk.lines) {
      if (only !== undefined && only !== side) {
        result += isBlank(text) ? text : indent + text
        continue
      }
      const line = file[position++]
      if (line === undefined || !fits(line, text)) return undefined
      if (only === undefined) result += line
    }
  }
  return result + file.slice(position).join("")
}

/** One side of the changed regions alone. */
export const excerpt = (hunks: ReadonlyArray<Hunk>, side: Side): string =>
  hunks.map((hunk) => linesOn(hunk, side).reduce((all, { text }) => all + text, "")).join("…\n")
