/** A permission request. It shows all that the request would allow, uncut, and its buttons come after that. */
import { answerFor, choicesOf } from "@acp-lifetime/shared/permissionChoices"
import { inputBeyondDiffs } from "@acp-lifetime/shared/requestInput"
import { reveal } from "@acp-lifetime/shared/reveal"
import type { Answer } from "acp-lifetime/client"
import type { VNode } from "preact"
import { Exact } from "../text/exact.tsx"
import { Diffs, Fields } from "./toolCall.tsx"
import type { Permission, ToolCall } from "./types.ts"

interface Props {
  readonly request: Permission
  /** The call that asks, if the transcript has it. */
  readonly call: ToolCall | undefined
  readonly answer: (answer: Answer) => void
}

const headings: Partial<Record<ToolCall["kind"], string>> = { execute: "Run this command?", edit: "Make this change?" }

/** All of the request and its call that neither the title nor a diff shows. An agent's title may leave things out. */
function detailsOf(request: Permission, call: ToolCall | undefined, title: string): Array<readonly [string, unknown]> {
  const { resources, view } = request
  const diffs = view?.diffs ?? []
  const input = inputBeyondDiffs(request, call?.input).filter(([, value]) => value !== title)
  const shown = [title, ...diffs.map(({ path }) => path), ...input.map(([, value]) => value)]
  const places = (view?.locations ?? []).filter((path) => !shown.includes(path))
  const others = resources.filter((resource) => !shown.includes(resource) && !places.includes(resource))
  const listed = (name: string, values: ReadonlyArray<string>): Array<readonly [string, string]> =>
    values.length > 0 ? [[name, values.join("\n")]] : []
  return [...input, ...listed(view?.kind === "execute" ? "in" : "path", places), ...listed("covers", others)]
}

export function PermissionView({ request, call, answer }: Props): VNode {
  const { action, resources, reason, view } = request
  const title = view?.title ?? [action, ...resources].join(" ")
  const diffs = view?.diffs ?? []
  const choices = choicesOf(request)
  // The two usual answers come first, side by side.
  const usual = choices.filter(({ word }) => word === "once" || word === "reject")
  return (
    <>
      <h2>{(action !== "external_directory" && view && headings[view.kind]) || "Allow this?"}</h2>
      {reason && <p>{reveal(reason)}</p>}
      {!diffs.some(({ path }) => path === title || path.endsWith(`/${title}`)) && (
        <pre class="command">
          <Exact text={title} />
        </pre>
      )}
      <Diffs diffs={diffs} />
      <Fields fields={detailsOf(request, call, title)} />
      <div class="choices">
        {[...usual, ...choices.filter((choice) => !usual.includes(choice))].map(({ word, label }) => (
          <button
            class={word === "once" ? "primary" : word === "reject" ? "" : "wide"}
            onClick={() => answer(answerFor(word))}
          >
            {reveal(label)}
          </button>
        ))}
      </div>
    </>
  )
}
