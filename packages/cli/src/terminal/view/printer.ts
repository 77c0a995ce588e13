/** Turns a changing transcript into text that only ever grows, and that has no control character of the model's. */
import { basename } from "node:path"
import type { Transcript } from "@acp-lifetime/client"
import type * as Transcripts from "@acp-lifetime/core/Transcript"
import { counted } from "@acp-lifetime/shared/quantities"
import { safeLine, safeText } from "@acp-lifetime/shared/terminalText"
import { endingOf } from "@acp-lifetime/unattended/Job"
import { type Style, withMargin } from "./style.ts"

type Item = Transcripts.Item
type Section = Transcript["preamble"] & Partial<Pick<Transcripts.Turn, "turnId" | "outcome">>

/** How many lines of a command's output are shown, from its end. */
const outputLines = 8
const outputLineLength = 400

const marks = { running: "…", completed: "✓", failed: "✗", interrupted: "■" } as const
const colours = { running: "dim", completed: "green", failed: "red", interrupted: "yellow" } as const
const planMarks = { pending: "[ ]", in_progress: "[>]", completed: "[x]" } as const

/** What a user has typed, with the names of its attachments. */
export function textOfPrompt({ content, command }: Transcript["queue"][number]["request"]): string {
  const blocks = typeof content === "string" ? [{ _tag: "Text", text: content } as const] : content
  const parts = blocks.flatMap((block) => {
    if (block._tag === "Text")
      return command || ("audience" in block && block.audience === "assistant") ? [] : block.text
    return `[${("name" in block ? block.name : undefined) ?? block.uri ?? "attachment"}]`
  })
  return [...(command ? [`/${command.name} ${command.text}`.trim()] : []), ...parts].join("\n")
}

/** Some agents call an edit just "edit", so the files are added to a title that does not name them. */
export function titleOf({ title, kind, locations }: Transcripts.ToolCall): string {
  const files = kind === "execute" ? [] : locations.map((path) => basename(path))
  return safeLine([title, ...files.filter((name) => !title.includes(name))].join(" "))
}

function showCall(call: Transcripts.ToolCall, style: Style): string {
  const { status, kind, exitCode, error, output } = call
  const heading = `${style(colours[status], marks[status])} ${titleOf(call)}${exitCode ? ` (exit ${exitCode})` : ""}\n`
  const detail = (kind === "execute" && output) || (status === "failed" && (error ?? output)) || ""
  const lines = detail.trimEnd().split("\n")
  const shown = lines.slice(-outputLines).map((line) => safeText(line.slice(0, outputLineLength)))
  if (lines.length > outputLines) shown.unshift(`(${counted(lines.length - outputLines, "earlier line")})`)
  return detail.trim() === "" ? heading : heading + style("dim", withMargin("    ", shown.join("\n")))
}

/** `remarks` counts the section's remarks up to this item. The key is the same in a replay as it was live. */
function keyOf(item: Item, remarks: number): string {
  switch (item._tag) {
    case "Prompt":
      return item.inputId ?? item.turnId
    case "ToolCall":
      return `${item.messageId} ${item.callId} ${item.status === "running"}`
    case "Compaction":
      return item.compactionId
    case "Remark":
      return `remark ${remarks}`
    default:
      return item.partId
  }
}

export interface Printer {
  /** The text that has been added since the last call. It may end in the middle of a message's line. */
  readonly next: (transcript: Transcript) => string
  /** Gives these lines, after a line break if a message's line is still open. */
  readonly lines: (text: string) => string
  /** Gives a line break if a message's line is still open. */
  readonly endLine: () => string
}

/** Without `printsRunning`, a tool call is printed only once it has ended. */
export function makePrinter(style: Style, { printsRunning }: { readonly printsRunning: boolean }): Printer {
  /** A transcript keeps the identity of what has not changed, so these need no second look. */
  const seen = new WeakSet<object>()
  /** For each key, how much has been printed. */
  const printed = new Map<string, number>()
  const shownTurns = new Set<string>()
  /** The key of the message whose line is open. */
  let openLine: string | undefined
  let isEmpty = true

  const endLine = (): string => {
    const lineBreak = openLine === undefined ? "" : "\n"
    openLine = undefined
    return lineBreak
  }
  const lines = (text: string): string => {
    if (text === "") return ""
    isEmpty = false
    return endLine() + text
  }
  const once = (key: string, text: () => string): string =>
    printed.has(key) ? "" : (printed.set(key, 1), lines(text()))

  function grow(key: string, whole: string): string {
    // The second half of a character may come with the next update.
    const text = /[\uD800-\uDBFF]/.test(whole.slice(-1)) ? whole.slice(0, -1) : whole
    const added = safeText(text.slice(printed.get(key) ?? 0))
    printed.set(key, Math.max(text.length, printed.get(key) ?? 0))
    if (added === "") return ""
    const output = openLine === key ? added : lines(added)
    openLine = added.endsWith("\n") ? undefined : key
    return output
  }

  /** Gives `undefined` for an item that is to be printed later. */
  function printItem(item: Item, key: string, mayGrow: boolean): string | undefined {
    switch (item._tag) {
      case "Message":
        return grow(key, item.text)
      case "Thought":
        return mayGrow ? undefined : once(key, () => style("dim", withMargin("~ ", safeText(item.text.trim()))))
      case "Prompt":
        return once(key, () => (isEmpty ? "" : "\n") + style("bold", withMargin("> ", safeText(textOfPrompt(item)))))
      case "Remark":
        return once(key, () => style("cyan", withMargin("• ", safeText(item.text))))
      case "Compaction":
        return item.status === "completed" ? once(key, () => style("cyan", "• The context was summarised.\n")) : ""
      case "ToolCall": {
        const isKnown = item.title !== item.name || Object.keys(item.input).length > 0
        return item.status !== "running" || (printsRunning && isKnown) ? once(key, () => showCall(item, style)) : ""
      }
    }
  }

  function printSection(section: Section): string {
    if (seen.has(section)) return ""
    seen.add(section)
    const { turnId = "", items, plan, outcome } = section
    let [text, remarks] = ["", 0]
    const printEnding = (): string => {
      const ending = outcome && endingOf(outcome)
      if (!ending?.reason) return ""
      // A turn that was cut off has its reason as a remark too.
      if (items.some((item) => item._tag === "Remark" && item.text === ending.reason)) {
        return ending.outcome === "failed" ? once(`${turnId} failed`, () => style("red", "■ Failed.\n")) : ""
      }
      const line = `■ ${ending.outcome === "failed" ? "Failed: " : ""}${safeLine(ending.reason)}\n`
      return once(`${turnId} ${line}`, () => style(ending.outcome === "failed" ? "red" : "yellow", line))
    }
    for (const item of items) {
      if (item._tag === "Remark") remarks += 1
      if (seen.has(item)) continue
      const added = printItem(item, `${turnId} ${keyOf(item, remarks)}`, !outcome && item === items.at(-1))
      if (added !== undefined) seen.add(item)
      text += added ?? ""
    }
    const steps = plan?.map(({ status, content }) => `${planMarks[status]} ${safeLine(content)}\n`).join("")
    if (steps) text += once(`${turnId} ${steps}`, () => style("dim", steps))
    return text + printEnding()
  }

  return {
    lines,
    endLine,
    next: ({ preamble, turns, removed, hasEarlierTurns }) => {
      const leftOut = hasEarlierTurns && isEmpty ? style("dim", "(Earlier turns are left out.)\n") : ""
      const undone = removed.filter(({ turnId }) => shownTurns.delete(turnId)).length
      const undo = undone > 0 ? style("cyan", `• The last ${counted(undone, "turn")} left the history.\n`) : ""
      for (const { turnId } of turns) shownTurns.add(turnId)
      return lines(leftOut + undo) + [preamble, ...turns].map(printSection).join("")
    },
  }
}
