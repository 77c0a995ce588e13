/** A change to a file, with three lines of context. */
import * as TextDiff from "effect/TextDiff"
import type { VNode } from "preact"
import { memo } from "preact/compat"
import { Exact } from "./exact.tsx"

interface Props {
  readonly path: string
  readonly oldText: string | null
  readonly newText: string
}

/** Past this many edits in one place the diff is still whole, though no longer the shortest. */
const maxEdits = 1000

function linesOf(oldText: string, newText: string): Array<string> {
  // A carriage return is worth showing only if the line endings are mixed or have changed.
  const isCrlf = oldText !== "" && ![oldText, newText].some((text) => /(^|[^\r])\n/.test(text))
  const unified = TextDiff.unified(TextDiff.lines(oldText, newText, { maxEdits }))
  return unified.split(isCrlf ? /\r?\n/ : "\n").slice(0, -1)
}

function Line({ line }: { readonly line: string }): VNode {
  const sign = line.charAt(0)
  if (sign === "@" || sign === "\\") return <div class="hunk">{line}</div>
  const Tag = sign === "+" ? "ins" : sign === "-" ? "del" : "div"
  return (
    <Tag class="line">
      <span class="sign">{sign}</span>
      <Exact text={line.slice(1)} />
    </Tag>
  )
}

export const Diff = memo(({ path, oldText, newText }: Props): VNode => {
  const lines = linesOf(oldText ?? "", newText)
  const count = (sign: string): number => lines.filter((line) => line.startsWith(sign)).length
  return (
    <figure class="diff">
      <figcaption>
        <Exact text={path} />
        <span class="counts">
          {oldText === null && "new file "}
          <span class="added">+{count("+")}</span> <span class="removed">−{count("-")}</span>
        </span>
      </figcaption>
      {lines.map((line) => (
        <Line line={line} />
      ))}
    </figure>
  )
})
