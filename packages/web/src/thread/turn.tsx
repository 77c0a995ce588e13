/** One turn. A transcript keeps the identity of all that has not changed, so `memo` spares what is finished a redraw. */
import { endingOf } from "@acp-lifetime/unattended/Job"
import type { VNode } from "preact"
import { memo } from "preact/compat"
import { useState } from "preact/hooks"
import { Badge, Fold, Icon } from "../parts.tsx"
import { Markdown } from "../text/markdown.tsx"
import { baseName } from "../text/names.ts"
import { StatusIcon, ToolCallView } from "./toolCall.tsx"
import type { Item, Prompt, Subagent, ToolCall, Turn } from "./types.ts"

/** A turn of hours has thousands of items, so only its end is drawn at first. */
const itemsAtOnce = 60

const planIcons = { pending: "pending", in_progress: "running", completed: "done" } as const

/** What a user has said, with each attachment by its name. */
export function promptText({
  content,
  command,
}: {
  readonly content: string | Prompt["content"]
  readonly command?: Prompt["command"]
}): string {
  if (command) return `/${command.name} ${command.text}`.trim()
  if (typeof content === "string") return content
  return content
    .flatMap((block) => {
      if (block._tag === "Text") return block.audience === "assistant" ? [] : block.text
      return `[${block._tag === "Media" ? (block.name ?? block.mime) : baseName(block.uri)}]`
    })
    .join("\n")
}

const ItemView = memo(({ item }: { readonly item: Item }): VNode => {
  switch (item._tag) {
    case "Prompt":
      return (
        <p class="prompt" dir="auto">
          <span class={item.round ? "round" : "unseen"}>
            {item.round ? `Round ${item.round.number} of the ${item.round.of} ` : "You: "}
          </span>
          {promptText(item)}
        </p>
      )
    case "Message":
      return <Markdown text={item.text} />
    case "Thought":
      return <Fold summary={<span class="subject plain">Thinking</span>}>{() => <Markdown text={item.text} />}</Fold>
    case "ToolCall":
      return <ToolCallView call={item} />
    case "Remark":
      return <p class="note">{item.text}</p>
    case "Compaction":
      return (
        <Fold
          summary={
            <>
              <StatusIcon status={item.status} />
              <span class="subject plain">Summary of the context</span>
            </>
          }
        >
          {() => <Markdown text={item.failure?.message ?? item.summary} />}
        </Fold>
      )
  }
})

const Plan = ({ plan }: { readonly plan: NonNullable<Turn["plan"]> }): VNode => (
  <ol class="plan" aria-label="Plan">
    {plan.map(({ content, status }) => (
      <li class={status}>
        <Icon name={planIcons[status]} label={status.replace("_", " ")} /> {content}
      </li>
    ))}
  </ol>
)

const statuses = { Completed: "completed", Interrupted: "interrupted", Failed: "failed" } as const

function SubagentView({
  subagent,
  all,
}: {
  readonly subagent: Subagent
  readonly all: ReadonlyArray<Subagent>
}): VNode {
  const { title, outcome, sessionId } = subagent
  const status: ToolCall["status"] = outcome ? statuses[outcome._tag] : "running"
  return (
    <Fold
      summary={
        <>
          <StatusIcon status={status} />
          <span class="verb">Subagent</span>
          <span class="subject plain">{title}</span>
        </>
      }
    >
      {() => (
        <>
          <Work work={subagent} own={all.filter(({ parentId }) => parentId === sessionId)} all={all} />
          {outcome?._tag === "Failed" && <p class="error">{outcome.failure.message}</p>}
        </>
      )}
    </Fold>
  )
}

interface WorkProps {
  readonly work: Pick<Turn, "items" | "plan">
  /** The subagents that this work has started, and `all` has theirs too. */
  readonly own: ReadonlyArray<Subagent>
  readonly all: ReadonlyArray<Subagent>
}

/** Each subagent stands in the place of the call that started it, or else at the end. */
function Work({ work: { items, plan }, own, all }: WorkProps): VNode {
  const [start, setStart] = useState(Math.max(0, items.length - itemsAtOnce))
  const first = start < items.length ? start : 0
  const places = new Map(
    own.map((each) => [
      each,
      items.findIndex((item) => item._tag === "ToolCall" && item.subagentId === each.sessionId),
    ]),
  )
  const startedAt = (index: number): Array<VNode> =>
    own
      .filter((each) => places.get(each) === index)
      .map((each) => <SubagentView key={each.sessionId} subagent={each} all={all} />)
  return (
    <>
      {first > 0 && (
        <button class="more" onClick={() => setStart(Math.max(0, first - 4 * itemsAtOnce))}>
          Show earlier steps ({first})
        </button>
      )}
      {items.slice(first).flatMap((item, offset) => {
        const started = startedAt(first + offset)
        return started.length > 0 ? started : <ItemView key={first + offset} item={item} />
      })}
      {startedAt(-1)}
      {plan && plan.length > 0 && <Plan plan={plan} />}
    </>
  )
}

function Outcome({ outcome }: { readonly outcome: NonNullable<Turn["outcome"]> }): VNode {
  const ending = endingOf(outcome)
  return (
    <p class="outcome">
      <Badge status={ending.outcome} /> {ending.outcome !== "cancelled" && ending.reason}
    </p>
  )
}

/** It also draws the preamble, which is a turn with no id and no outcome. */
export const TurnView = memo(
  ({ turn }: { readonly turn: Partial<Turn> & Pick<Turn, "items" | "subagents"> }): VNode => {
    const { subagents, outcome } = turn
    const own = subagents.filter(({ parentId }) => !subagents.some(({ sessionId }) => sessionId === parentId))
    return (
      <article class="turn" data-turn={turn.turnId}>
        <Work work={turn} own={own} all={subagents} />
        {outcome && <Outcome outcome={outcome} />}
      </article>
    )
  },
)
