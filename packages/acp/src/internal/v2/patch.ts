/** A file's change as a patch in Git's format, with the absolute paths that v2 asks for. */
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import type { Backend } from "@acp-lifetime/core"

/** A line with its line end, if it has one, after the mark for kept, removed or added. */
type Line = `${" " | "-" | "+"}${string}`

const contextLines = 3

/** Two texts whose differing parts have more pairs of lines than this are shown as wholly replaced. */
const mostPairs = 4_000_000

const linesOf = (text: string): ReadonlyArray<string> => text.match(/[^\n]*\n|[^\n]+/g) ?? []

const marked = (mark: " " | "-" | "+", lines: ReadonlyArray<string>): Array<Line> =>
  lines.map((line): Line => `${mark}${line}`)

/** Keeps the longest common subsequence of the two lists of lines. */
const shortestEdit = (old: ReadonlyArray<string>, next: ReadonlyArray<string>): ReadonlyArray<Line> => {
  if (old.length * next.length > mostPairs) return [...marked("-", old), ...marked("+", next)]
  const width = next.length + 1
  const lengths = new Uint16Array((old.length + 1) * width)
  const keptFrom = (i: number, j: number): number => lengths[i * width + j] ?? 0
  for (let i = old.length - 1; i >= 0; i--) {
    for (let j = next.length - 1; j >= 0; j--) {
      lengths[i * width + j] =
        old[i] === next[j] ? keptFrom(i + 1, j + 1) + 1 : Math.max(keptFrom(i + 1, j), keptFrom(i, j + 1))
    }
  }
  const lines: Array<Line> = []
  let [i, j] = [0, 0]
  while (i < old.length && j < next.length) {
    if (old[i] === next[j]) {
      lines.push(` ${old[i++]}`)
      j++
    } else lines.push(keptFrom(i + 1, j) >= keptFrom(i, j + 1) ? `-${old[i++]}` : `+${next[j++]}`)
  }
  return [...lines, ...marked("-", old.slice(i)), ...marked("+", next.slice(j))]
}

const compare = (old: ReadonlyArray<string>, next: ReadonlyArray<string>): ReadonlyArray<Line> => {
  const shorter = Math.min(old.length, next.length)
  let [head, tail] = [0, 0]
  while (head < shorter && old[head] === next[head]) head++
  while (head + tail < shorter && old.at(-1 - tail) === next.at(-1 - tail)) tail++
  return [
    ...marked(" ", old.slice(0, head)),
    ...shortestEdit(old.slice(head, old.length - tail), next.slice(head, next.length - tail)),
    ...marked(" ", old.slice(old.length - tail)),
  ]
}

/** The ranges of `lines` to show: each change with its context, joined where those meet. */
const rangesOf = (lines: ReadonlyArray<Line>): ReadonlyArray<{ start: number; end: number }> => {
  const ranges: Array<{ start: number; end: number }> = []
  for (const [index, line] of lines.entries()) {
    if (line.startsWith(" ")) continue
    const [start, end] = [Math.max(0, index - contextLines), index + 1 + contextLines]
    const last = ranges.at(-1)
    if (last && start <= last.end) last.end = end
    else ranges.push({ start, end })
  }
  return ranges
}

const hunksOf = (lines: ReadonlyArray<Line>): string => {
  let [oldBefore, newBefore, position] = [0, 0, 0]
  const span = (before: number, count: number): string => `${count === 0 ? before : before + 1},${count}`
  const hunks = rangesOf(lines).map(({ start, end }) => {
    const shown = lines.slice(start, end)
    const oldCount = shown.filter((line) => !line.startsWith("+")).length
    const newCount = shown.filter((line) => !line.startsWith("-")).length
    const skipped = start - position
    const header = `@@ -${span(oldBefore + skipped, oldCount)} +${span(newBefore + skipped, newCount)} @@\n`
    oldBefore += skipped + oldCount
    newBefore += skipped + newCount
    position = end
    return (
      header + shown.map((line) => (line.endsWith("\n") ? line : `${line}\n\\ No newline at end of file\n`)).join("")
    )
  })
  return hunks.join("")
}

const escapes: Readonly<Record<string, string>> = { '"': '\\"', "\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r" }

/** Git quotes a path that has a quote, a backslash or a control character. */
const quoted = (path: string): string => {
  const escaped = Array.from(path, (character) => {
    const isControl = character < " " || character === "\x7f"
    return escapes[character] ?? (isControl ? `\\${character.charCodeAt(0).toString(8).padStart(3, "0")}` : character)
  }).join("")
  return escaped === path ? path : `"${escaped}"`
}

/** The patch, or `undefined` if the two texts are the same. */
export const patchOf = ({ path, oldText, newText }: Backend.FileDiff): string | undefined => {
  const hunks = hunksOf(compare(linesOf(oldText ?? ""), linesOf(newText)))
  if (hunks === "") return undefined
  const name = quoted(path)
  // Git ends a name that has a space with a tab, so that its end can be told.
  const side = name.includes(" ") ? `${name}\t` : name
  const from = oldText === null ? "new file mode 100644\n--- /dev/null" : `--- ${side}`
  return `diff --git ${name} ${name}\n${from}\n+++ ${side}\n${hunks}`
}

/** An item of a tool call's content in the form of v2, where a diff is a patch. */
export const contentItemOf = (item: V1.ToolCallContent): V2.ToolCallContent => {
  if (item.type !== "diff") return item as V2.ToolCallContent
  const { path, oldText = null, newText } = item
  const text = patchOf({ path, oldText, newText })
  return {
    type: "diff",
    changes: [oldText === null ? { operation: "add", path } : { operation: "modify", path }],
    ...(text !== undefined && { patch: { format: "git_patch" as const, text } }),
  }
}
