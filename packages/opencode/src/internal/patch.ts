/** Reads OpenCode's unified diffs, and applies them exactly or not at all. */

export type Side = "old" | "new"

/** `line` is where the side starts in its file, from 0. `text` has its line breaks. */
export type Hunk = Record<Side, { readonly line: number; text: string }>

const header = /^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@/

// An empty side names the line before it.
const start = (line = "1", count = "1"): Hunk[Side] => ({
  line: count === "0" ? Number(line) : Number(line) - 1,
  text: "",
})

export const parse = (patch: string): ReadonlyArray<Hunk> => {
  const hunks: Array<Hunk> = []
  const lines = patch.split("\n")
  for (const [index, line] of lines.entries()) {
    const match = header.exec(line)
    const hunk = hunks.at(-1)
    if (match !== null) hunks.push({ old: start(match[1], match[2]), new: start(match[3], match[4]) })
    else if (hunk !== undefined) {
      const text = line.slice(1) + (lines[index + 1]?.startsWith("\\") ? "" : "\n")
      if (line[0] === " " || line[0] === "-") hunk.old.text += text
      if (line[0] === " " || line[0] === "+") hunk.new.text += text
    }
  }
  return hunks
}

const linesOf = (text: string): ReadonlyArray<string> => text.match(/[^\n]*\n|[^\n]+/g) ?? []

/** Given the whole file on one side of the change, returns the other side, if the hunks fit. */
export const apply = (hunks: ReadonlyArray<Hunk>, file: string, side: Side): string | undefined => {
  const lines = linesOf(file)
  let result = ""
  let position = 0
  for (const hunk of hunks) {
    const { line, text } = hunk[side]
    const end = line + linesOf(text).length
    if (line < position || lines.slice(line, end).join("") !== text) return undefined
    result += lines.slice(position, line).join("") + hunk[side === "old" ? "new" : "old"].text
    position = end
  }
  return result + lines.slice(position).join("")
}

/** One side of the changed regions alone. */
export const excerpt = (hunks: ReadonlyArray<Hunk>, side: Side): string =>
  hunks.map((hunk) => hunk[side].text).join("…\n")
