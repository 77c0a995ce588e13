/** Turns a prompt's blocks into content and back, with nothing lost on the way. */
import type { Content } from "@acp-lifetime/core"
import { toBlock } from "@acp-lifetime/acp/Frames"
import { at, type Fields, fieldsOf, listOf, stringAt } from "@acp-lifetime/shared/json"

/** The block as content. Its `native.block` is the block without the text or data that the content holds. */
export const contentOf = (block: Fields): Content.Content => {
  const { text, data, ...rest } = block
  const { text: document, blob, ...resource } = fieldsOf(block.resource)
  const mime = stringAt(block, "mimeType") ?? stringAt(resource, "mimeType")
  const uri = stringAt(block, "uri") ?? stringAt(resource, "uri")
  const native = { block: block.resource ? { ...rest, resource } : rest }
  if (typeof text === "string") {
    const audience = String(at(block, "annotations", "audience"))
    const isPlain = Object.keys(rest).length === 1
    const isForOne = audience === "user" || audience === "assistant"
    return { _tag: "Text", text, ...(isForOne && { audience }), ...(!isPlain && { native }) }
  }
  if (typeof document === "string") return { _tag: "Document", uri: uri ?? "", text: document, mime, native }
  const bytes = data ?? blob
  if (typeof bytes === "string")
    return { _tag: "Media", mime: mime ?? "application/octet-stream", data: bytes, uri, native }
  return { _tag: "Link", uri: uri ?? "", name: stringAt(block, "name"), mime, native }
}

/** The block that the content was made from, or else its plain translation. */
export const blockOf = (content: Content.Content): Fields => {
  const block = content.native?.block
  if (!block) return toBlock(content)
  const fields = fieldsOf(block)
  if (content._tag === "Link") return fields
  if (content._tag === "Text") return { ...fields, text: content.text }
  if (content._tag === "Media" && !fields.resource) return { ...fields, data: content.data }
  const payload = content._tag === "Media" ? { blob: content.data } : { text: content.text }
  return { ...fields, resource: { ...fieldsOf(fields.resource), ...payload } }
}

/** A prompt as content. An empty last block carries its `_meta`, without the keys that are meant for this library. */
export const contentOfPrompt = (blocks: unknown, meta: unknown): ReadonlyArray<Content.Content> => {
  const content = listOf(blocks).map(contentOf)
  const kept = Object.entries(fieldsOf(meta)).filter(([key]) => !key.startsWith("acp-lifetime/") && key !== "steering")
  if (kept.length === 0) return content
  return [
    ...content,
    { _tag: "Text", text: "", audience: "assistant", native: { promptMeta: Object.fromEntries(kept) } },
  ]
}

/** The `prompt` and the `_meta` of a request that gives this content to the agent. */
export const promptOf = (content: ReadonlyArray<Content.Content>): { prompt: Array<Fields>; _meta?: Fields } => {
  const isForUser = (each: Content.Content): boolean => each._tag === "Text" && each.audience === "user" && !each.native
  const meta = content.find(({ native }) => native?.promptMeta)?.native?.promptMeta
  return {
    prompt: content.filter((each) => !isForUser(each) && !each.native?.promptMeta).map(blockOf),
    ...(meta !== undefined && { _meta: fieldsOf(meta) }),
  }
}
