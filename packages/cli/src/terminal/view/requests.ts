/** Shows a request in full. Each line of the agent's has a margin, so none can pass for a line of ours. */
import type { Request, Transcript } from "@acp-lifetime/client"
import type { Field, FileDiff } from "@acp-lifetime/core/SessionEvent"
import { choicesOf } from "@acp-lifetime/shared/permissionChoices"
import { inputBeyondDiffs } from "@acp-lifetime/shared/requestInput"
import { reveal } from "@acp-lifetime/shared/reveal"
import * as TextDiff from "effect/TextDiff"
import { nameOf, type Permission } from "../typedAnswer.ts"
import { commandFor, type Style, withMargin } from "./style.ts"

/** Reveals a text on one line. */
export const revealLine = (text: string): string => reveal(text).replaceAll("\n", "<U+000A>")

/** A short name for a request. Unlike a position in a list, it never comes to mean another request. */
export const tagOf = ({ requestId }: Request): string =>
  process.getBuiltinModule("node:crypto").createHash("sha256").update(requestId).digest("hex").slice(0, 6)

function showDiff({ path, oldText, newText }: FileDiff, style: Style): string {
  // @effect-diagnostics-next-line experimentalApiUsage:off
  const changes = TextDiff.unified(TextDiff.lines(oldText ?? "", newText, { maxEdits: 1000 }))
  const lines = reveal(changes.replaceAll("\r\n", "\n").trimEnd())
    .split("\n")
    .map((line) => style(line.startsWith("+") ? "green" : line.startsWith("-") ? "red" : "dim", line))
  return [style("bold", `${revealLine(path)}${oldText === null ? " (new)" : ""}`), ...lines].join("\n")
}

/** The input of the call that a request is for. */
function inputOf(request: Permission, transcript: Transcript | undefined): Readonly<Record<string, unknown>> {
  const turn = transcript?.turns.at(-1)
  const call = [turn, ...(turn?.subagents ?? [])]
    .flatMap((output) => output?.items ?? [])
    .findLast((item) => item._tag === "ToolCall" && item.callId === request.callId)
  return call?._tag === "ToolCall" ? call.input : {}
}

/** A title may be the model's own words, so what the call is given is shown too. What it is for comes last, by the prompt. */
function detailsOf(request: Permission, style: Style, transcript: Transcript | undefined): ReadonlyArray<string> {
  const { view, resources, reason } = request
  const diffs = view?.diffs ?? []
  const input = inputBeyondDiffs(request, inputOf(request, transcript))
  const command = input.find(([key]) => key === "command" || key === "cmd")?.[1]
  const given = command === undefined ? input : [["command", command] as const]
  const inputs = given
    .map(([key, value]) => [key, typeof value === "string" ? value : JSON.stringify(value)] as const)
    .filter(([, text]) => !resources.includes(text))
  const places = (view?.locations ?? []).filter((path) => !diffs.some((diff) => diff.path === path))
  return [
    ...diffs.map((diff) => showDiff(diff, style)),
    ...(reason ? [reveal(reason)] : []),
    ...places.map((path) => style("dim", `in ${revealLine(path)}`)),
    ...resources.map((resource) => style("bold", reveal(resource))),
    ...inputs.map(([key, text]) => `${revealLine(key)}: ${style("bold", reveal(text))}`),
  ]
}

function showField(field: Field, style: Style): string {
  const { key, type, description, options = [], custom } = field
  const kinds = { multiselect: "any, with commas", boolean: "yes or no", number: "a number", integer: "a whole number" }
  const hints = [nameOf(field) !== key && key, type !== "string" && kinds[type], custom && "or your own text"]
  const hint = hints.filter(Boolean).join("; ")
  return [
    style("bold", reveal(nameOf(field))) + (hint && style("dim", ` (${revealLine(hint)})`)),
    ...(description ? [reveal(description)] : []),
    ...options.map(
      (option, index) =>
        `  ${index + 1}. ${revealLine(option.label)}${option.description ? style("dim", `  ${revealLine(option.description)}`) : ""}`,
    ),
  ].join("\n")
}

export function showRequest(request: Request, style: Style, transcript?: Transcript): string {
  const [heading, details] =
    request._tag === "PermissionAsked"
      ? [`Permission: ${request.action}`, detailsOf(request, style, transcript)]
      : [`Question: ${request.title}`, request.fields.map((field) => showField(field, style))]
  const body = details.length > 0 ? withMargin(style("yellow", "│ "), details.join("\n")) : ""
  return `${style("yellow", `? ${revealLine(heading)}`)}\n${body}`
}

/** The words that answer a permission request, each with what it grants. */
export const showChoices = (request: Permission, style: Style): string =>
  choicesOf(request)
    .map(({ word, label }) => `  ${style("cyan", word.padEnd(9))}${revealLine(label)}\n`)
    .join("")

/** The command that answers a request, and the words that it takes. */
export function howToAnswer(sessionId: string, request: Request, style: Style): string {
  const command = `${commandFor("answer", sessionId)} --request ${tagOf(request)}`
  if (request._tag === "PermissionAsked") return `${showChoices(request, style)}To answer: ${command} once\n`
  return `To answer: ${command} ${request.fields.map(() => "VALUE").join(" ") || "reject"}\n`
}
