/** Names for the parts of a transcript. */
import type { Request, Transcript } from "acp-lifetime/client"

export type Turn = Transcript["turns"][number]
export type Item = Turn["items"][number]
export type Subagent = Turn["subagents"][number]
export type ToolCall = Extract<Item, { readonly _tag: "ToolCall" }>
export type Prompt = Extract<Item, { readonly _tag: "Prompt" }>
export type Permission = Extract<Request, { readonly _tag: "PermissionAsked" }>
export type Question = Extract<Request, { readonly _tag: "QuestionAsked" }>
