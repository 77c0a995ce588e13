/** A file's change as a patch in Git's format, with the absolute paths that v2 asks for. */
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import type * as V1 from "@agentclientprotocol/sdk/unstable"
import type { Backend } from "@acp-lifetime/core"
import * as TextDiff from "effect/TextDiff"

/**
 * How far the search for matching lines looks. It keeps the work linear in the size of the texts, even for unrelated
 * ones. A change of more lines than this still gets a correct patch, but perhaps not the shortest.
 */
const maxEdits = 1000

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
  // @effect-diagnostics-next-line experimentalApiUsage:off
  const hunks = TextDiff.unified(TextDiff.lines(oldText ?? "", newText, { maxEdits }))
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
