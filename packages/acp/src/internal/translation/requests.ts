/** Permission requests and questions. */
import type { Backend, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Output } from "../../AcpTranslation.ts"
import * as Size from "../size.ts"
import * as Form from "./form.ts"
import { flattened, idOf, type Lane, notice, shownAs, type Step, titled } from "./lane.ts"
import * as Tools from "./tools.ts"

const options: Array<Acp.PermissionOption> = [
  { optionId: "once", kind: "allow_once", name: "Allow once" },
  { optionId: "always", kind: "allow_always", name: "Always allow" },
  { optionId: "reject", kind: "reject_once", name: "Reject" },
]

const decodeApproval = Schema.decodeUnknownOption(
  Schema.Struct({
    outcome: Schema.Struct({ outcome: Schema.Literal("selected"), optionId: Schema.Literals(["once", "always"]) }),
  }),
)

const decide = (response: unknown): Backend.Answer => ({
  _tag: "Permission",
  decision: Option.getOrUndefined(decodeApproval(response))?.outcome.optionId ?? "reject",
})

const cannotAsk =
  "The question couldn't be shown to the user in this client. Continue without an answer: make reasonable " +
  "assumptions and state them, or ask the user in your reply if you can't proceed."

/** Editors show the title of an `execute` call as the command that would run, so nothing is put before it. */
const permissionTitle = (lane: Lane, name: string, view: Backend.ToolView): string => {
  const child = flattened(lane)
  if (!child || view.kind === "execute") return Size.label(view.title)
  return view.title === name ? Size.label(child.title) : titled(lane, view.title)
}

const asking = ([lane, before]: Step, requestId: string, ask: Output): Step => [
  { ...lane, asks: [...lane.asks, requestId] },
  [...before, ask],
]

export const permission = (lane: Lane, event: SessionEvent.Of<"PermissionAsked">): Step => {
  const { sessionId, requestId } = event
  if (lane.asks.includes(requestId)) return [lane, []]
  const open = Tools.find(lane, event)
  const call = Tools.toolCallOf(lane, open ?? { name: event.action, input: {} })
  const preview =
    lane.setup.tools?.preview(event, call) ??
    Effect.succeed({ ...Tools.plainView(call), title: [event.action, ...event.resources].join(" ") })
  const request = Effect.map(preview, (view): Acp.RequestPermissionRequest => {
    const content = Tools.contentOf(view)
    const toolCall: Acp.ToolCallUpdate = {
      toolCallId: open?.toolCallId ?? requestId,
      name: call.name,
      status: "pending",
      ...Tools.describe(lane, view),
      title: permissionTitle(lane, call.name, view),
      ...(content.length > 0 && { content }),
    }
    return { sessionId: shownAs(lane), toolCall, options }
  })
  const ask: Output = { _tag: "AskPermission", sessionId, requestId, child: lane.child, request, answer: decide }
  return asking(open ? Tools.announce(lane, open) : [lane, []], requestId, ask)
}

export const question = (lane: Lane, event: SessionEvent.Of<"QuestionAsked">): Step => {
  const { sessionId, requestId, fields } = event
  if (lane.asks.includes(requestId)) return [lane, []]
  const isForm = fields.length > 0 && Size.fits(fields) && !Form.mentionsSecret(event)
  if (!lane.setup.capabilities.elicitation?.form || !isForm) {
    const dismiss: Output = { _tag: "Answer", sessionId, requestId, answer: { _tag: "Dismiss", message: cannotAsk } }
    return [lane, [...notice(lane, "info", "A question could not be shown", event.title), dismiss]]
  }
  const open = Tools.find(lane, event)
  const request: Acp.CreateElicitationRequest = {
    mode: "form",
    sessionId: shownAs(lane),
    ...(open && !flattened(lane) && { toolCallId: open.toolCallId }),
    message: titled(lane, event.title),
    requestedSchema: Form.schemaOf(fields),
  }
  return asking(open ? Tools.announce(lane, open) : [lane, []], requestId, {
    _tag: "AskQuestion",
    sessionId,
    requestId,
    child: lane.child,
    request: Effect.succeed(request),
    answer: (response) => Form.answerOf(fields, response),
  })
}

const withdrawal = (lane: Lane, requestId: string): Output => ({ _tag: "Withdraw", sessionId: idOf(lane), requestId })

export const settled = (lane: Lane, requestId: string): Step =>
  lane.asks.includes(requestId)
    ? [{ ...lane, asks: lane.asks.filter((id) => id !== requestId) }, [withdrawal(lane, requestId)]]
    : [lane, []]

/** Latest first, so that withdrawing the one on show does not bring up the next. */
export const abandon = (lane: Lane): ReadonlyArray<Output> => lane.asks.toReversed().map((id) => withdrawal(lane, id))
