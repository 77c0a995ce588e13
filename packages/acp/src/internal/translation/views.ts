/** What a tool call looks like, in the fields that both protocol versions have. */
import type { Backend } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { toBlock } from "./content.ts"
import { editorOf } from "../editors/editors.ts"
import * as Size from "../transport/frameSize.ts"
import { type OpenCall, type SessionState, titleFor } from "./state.ts"

/** How a call has ended. */
export type Result = NonNullable<Backend.ToolCall["result"]>

/** The error of a call that had no result when its cycle ended. */
export const interrupted = "The tool call was interrupted"

const maxLocations = 1000

/** How a call is shown if the backend knows nothing of its tools. */
export const plainView = ({ name, input, result }: Backend.ToolCall): Backend.ToolView => ({
  title: name,
  kind: "other",
  locations: [],
  input,
  content: result?.content ?? [],
  diffs: [],
  isInterrupted: result?.error?.startsWith(interrupted),
  output: result && (result.metadata || result.error) ? { metadata: result.metadata, error: result.error } : undefined,
})

/** A call in the form in which the backend's `BackendTools` takes it. */
export const toolCallOf = (
  state: SessionState,
  call: Pick<OpenCall, "name" | "input">,
  result?: Result,
): Backend.ToolCall => ({
  name: call.name,
  directory: state.setup.session.directory,
  input: call.input,
  result,
})

/** How the backend would have a call shown. */
export const viewOf = (state: SessionState, call: OpenCall, result?: Result): Backend.ToolView =>
  (state.setup.tools?.view ?? plainView)(toolCallOf(state, call, result))

/** The places that a call works on. */
export const locationsOf = (state: SessionState, view: Backend.ToolView): Array<Acp.ToolCallLocation> =>
  view.kind === "execute" && editorOf(state.setup.clientInfo).expectsFileLocations
    ? []
    : view.locations.slice(0, maxLocations).map((path) => ({ path: Size.label(path) }))

/** The fields that say what a call does. */
export const describe = (
  state: SessionState,
  view: Backend.ToolView,
): Pick<Acp.ToolCall, "title" | "kind" | "locations" | "rawInput"> => ({
  title: titleFor(state, view.title),
  kind: view.kind,
  locations: locationsOf(state, view),
  rawInput: Size.raw(view.input),
})

/** A call's result and diffs, cut to fit in a frame. */
export const contentOf = (view: Pick<Backend.ToolView, "content" | "diffs">): Array<Acp.ToolCallContent> =>
  Size.toolContent([
    ...view.content.map((content) => ({ type: "content" as const, content: toBlock(content) })),
    ...view.diffs.map((diff) => ({ type: "diff" as const, ...diff })),
  ])

/** The content of a call that has ended. It begins with the call's error, unless the view has that already. */
export const resultOf = (view: Backend.ToolView, error: string | undefined): Array<Acp.ToolCallContent> => {
  const explained = error === undefined || view.content.some((part) => part._tag === "Text" && part.text === error)
  return contentOf(explained ? view : { ...view, content: [{ _tag: "Text", text: error }, ...view.content] })
}
