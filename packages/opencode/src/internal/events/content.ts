/** Converts OpenCode's stored inputs and tool results to content. `turns/prompt.ts` converts in the other direction. */
import { resolve } from "node:path"
import { pathToFileURL } from "node:url"
import type { Content } from "@acp-lifetime/core"
import type * as Wire from "../transport/wire.ts"
import { withoutLineQuery } from "./lineRanges.ts"

const fromAttachment = (file: typeof Wire.Attachment.Type, directory: string): Content.Content => {
  const { mime, data, name } = file
  if (file.source.uri !== undefined) return { _tag: "Link", uri: withoutLineQuery(file.source.uri), name, mime }
  const uri = pathToFileURL(resolve(directory, name ?? "file")).href
  return mime.startsWith("text/")
    ? { _tag: "Document", uri, mime, text: Buffer.from(data, "base64").toString() }
    : { _tag: "Media", mime, data, name, uri }
}

/** The text and attachments of a stored input. */
export const fromPayload = (payload: Wire.Payload, directory: string): ReadonlyArray<Content.Content> => [
  { _tag: "Text", text: payload.text ?? "" },
  ...(payload.files ?? []).map((file) => fromAttachment(file, directory)),
]

/** The content of a tool's result. */
export const fromTool = (content: typeof Wire.ToolContent.Type = []): ReadonlyArray<Content.Content> =>
  content.flatMap(({ text, uri, mime, name }): ReadonlyArray<Content.Content> => {
    if (text !== undefined) return [{ _tag: "Text", text }]
    if (uri === undefined) return []
    const inline = /^data:([^;,]*)[^,]*;base64,/.exec(uri)
    return inline === null
      ? [{ _tag: "Link", uri, mime, name: name ?? undefined }]
      : [{ _tag: "Media", mime: mime ?? inline[1] ?? "", data: uri.slice(inline[0].length) }]
  })
