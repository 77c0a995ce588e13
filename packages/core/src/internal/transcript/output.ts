/** Folds the events of one session into the output of a turn or a subagent. */
import { at } from "@acp-lifetime/shared/json"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Of, SessionEvent } from "../../SessionEvent.ts"
import { plainSummary } from "../toolSummary.ts"
import { sumOf } from "@acp-lifetime/shared/usage"
import { type Item, type Output, Plan, type ToolCall } from "./schema.ts"

type ItemOf<Tag extends Item["_tag"]> = Extract<Item, { readonly _tag: Tag }>

/** Adds an item at the end. */
export const withItem = <O extends Output>(output: O, item: Item): O => ({ ...output, items: [...output.items, item] })

/** Replaces the item at an index, or adds it at the end if the index is -1. */
const withItemAt = <O extends Output>(output: O, index: number, item: Item): O =>
  index < 0 ? withItem(output, item) : { ...output, items: output.items.with(index, item) }

/** Changes the last item that matches, if there is one. */
function changeLast<O extends Output, I extends Item>(
  output: O,
  matches: (item: Item) => item is I,
  change: (item: I) => I,
): O {
  const item = output.items.findLast(matches)
  return item ? withItemAt(output, output.items.lastIndexOf(item), change(item)) : output
}

function withText<O extends Output>(output: O, event: Of<"TextDelta" | "TextEnded">): O {
  const { partId } = event
  const index = output.items.findLastIndex((item) => "partId" in item && item.partId === partId)
  const item = output.items[index]
  const before = item && "text" in item ? item.text : ""
  const text = event._tag === "TextDelta" ? before + event.text : event.text
  if (event.text === "" || (event._tag === "TextEnded" && text === before)) return output
  return withItemAt(output, index, { _tag: event.kind === "text" ? "Message" : "Thought", partId, text })
}

function withCall<O extends Output>(output: O, event: Of<"ToolStarted" | "ToolCalled" | "ToolEnded">): O {
  const { messageId, callId } = event
  const index = output.items.findLastIndex(
    (item) => item._tag === "ToolCall" && item.callId === callId && item.messageId === messageId,
  )
  const found = output.items[index]
  const name = event._tag === "ToolStarted" ? event.name : "tool"
  const call: ToolCall =
    found?._tag === "ToolCall"
      ? found
      : {
          _tag: "ToolCall",
          messageId,
          callId,
          name,
          status: "running",
          ...plainSummary(name),
          input: {},
          attachments: [],
        }
  if (event._tag === "ToolStarted") return withItemAt(output, index, { ...call, ...event.view })
  if (event._tag === "ToolCalled") return withItemAt(output, index, { ...call, ...event.view, input: event.input })
  const { content, error } = event
  const { isInterrupted, ...view } = event.view ?? {
    ...plainSummary(call.title, event),
    kind: call.kind,
    locations: call.locations,
  }
  // Agents differ in whether a command that exits with an error is a failed call. Here it always is.
  const hasFailed = error !== undefined || (view.exitCode ?? 0) !== 0
  return withItemAt(output, index, {
    ...call,
    ...view,
    attachments: content.filter(({ _tag }) => _tag !== "Text"),
    status: isInterrupted ? "interrupted" : hasFailed ? "failed" : "completed",
    ...(error !== undefined && { error }),
  })
}

const decodePlan = Schema.decodeUnknownOption(Plan)

/** Takes a list of entries, or an object that has them as `entries`. Anything else leaves the plan as it is. */
function withPlan<O extends Output>(output: O, value: unknown): O {
  const plan = value === undefined ? undefined : Option.getOrUndefined(decodePlan(at(value, "entries") ?? value))
  return plan ? { ...output, plan } : output
}

/** Adds what a model call has spent. */
export const withSpending = <O extends Output>(output: O, { usage, cost }: Of<"StepEnded">): O => ({
  ...output,
  ...(usage && { usage: sumOf(output.usage, usage) }),
  ...(cost !== undefined && { cost: (output.cost ?? 0) + cost }),
})

const isRunning = (item: Item): item is ItemOf<"ToolCall" | "Compaction"> =>
  "status" in item && item.status === "running"

/** Marks the calls and the compaction that have no result as interrupted. */
export const withNothingRunning = <O extends Output>(output: O): O =>
  output.items.some(isRunning)
    ? { ...output, items: output.items.map((item) => (isRunning(item) ? { ...item, status: "interrupted" } : item)) }
    : output

const isCompaction = (item: Item): item is ItemOf<"Compaction"> => item._tag === "Compaction"

/** Gives the same output if the event changes nothing in it. */
export function withEvent<O extends Output>(output: O, event: SessionEvent): O {
  switch (event._tag) {
    case "TextDelta":
    case "TextEnded":
      return withText(output, event)
    case "ToolStarted":
    case "ToolCalled":
      return withCall(output, event)
    case "ToolProgress": {
      const { messageId, callId, output: printed } = event
      if (printed === undefined) return output
      return changeLast(
        output,
        (item): item is ToolCall =>
          item._tag === "ToolCall" &&
          item.status === "running" &&
          item.callId === callId &&
          item.messageId === messageId,
        (call) => ({ ...call, output: printed }),
      )
    }
    case "ToolEnded":
      return withPlan(
        withCall(output, event),
        event.error === undefined ? at(event.metadata, "acp", "plan") : undefined,
      )
    case "Relayed": {
      // A frame that names a session is about one of the agent's own subagents.
      const isPlan = at(event.params, "update", "sessionUpdate") === "plan" && !at(event.params, "sessionId")
      return isPlan ? withPlan(output, at(event.params, "update")) : output
    }
    case "ChildStarted":
      return changeLast(
        output,
        (item): item is ToolCall => item._tag === "ToolCall" && item.callId === event.callId,
        (call) => ({ ...call, subagentId: event.childId }),
      )
    case "StepEnded":
      return withSpending(output, event)
    case "Remark":
      return withItem(output, { _tag: "Remark", text: event.text })
    case "CompactionStarted":
      return withItem(output, { _tag: "Compaction", compactionId: event.compactionId, status: "running", summary: "" })
    case "CompactionDelta":
      return changeLast(output, isCompaction, (item) => ({ ...item, summary: item.summary + event.text }))
    case "CompactionEnded": {
      const { summary = "", failure } = event
      return changeLast(output, isCompaction, (item) =>
        failure ? { ...item, summary, status: "failed", failure } : { ...item, summary, status: "completed" },
      )
    }
    case "CycleEnded":
      return withNothingRunning(output)
    default:
      return output
  }
}
