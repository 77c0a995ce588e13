/** Content blocks, from ACP's form to the library's and back. */
import type { Content } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Schema from "effect/Schema"

export const nullable = <S extends Schema.Top>(schema: S): Schema.optional<Schema.NullOr<S>> =>
  Schema.optional(Schema.NullOr(schema))
const text = Schema.String
const mimeType = nullable(text)

/** The fields of a block that are read. The SDK checks those of standard methods, but exports no parser for ours. */
export const Block = Schema.Union([
  Schema.Struct({
    type: Schema.Literal("text"),
    text,
    annotations: nullable(Schema.Struct({ audience: nullable(Schema.Array(text)) })),
  }),
  Schema.Struct({ type: Schema.Literal("image"), data: text, mimeType: text, uri: nullable(text) }),
  Schema.Struct({ type: Schema.Literal("audio") }),
  Schema.Struct({ type: Schema.Literal("resource_link"), uri: text, name: text, mimeType }),
  Schema.Struct({
    type: Schema.Literal("resource"),
    resource: Schema.Union([
      Schema.Struct({ uri: text, text, mimeType }),
      Schema.Struct({ uri: text, blob: text, mimeType }),
    ]),
  }),
])
export type Block = typeof Block.Type

const fromBlock = (block: Block): ReadonlyArray<Content.Content> => {
  switch (block.type) {
    case "text": {
      const [audience, ...others] = new Set(block.annotations?.audience)
      const single = others.length === 0 && (audience === "user" || audience === "assistant")
      return [{ _tag: "Text", text: block.text, ...(single && { audience }) }]
    }
    case "image":
      if (block.data) return [{ _tag: "Media", mime: block.mimeType, data: block.data, uri: block.uri ?? undefined }]
      return block.uri ? [{ _tag: "Link", uri: block.uri, mime: block.mimeType }] : []
    case "resource_link":
      return [{ _tag: "Link", uri: block.uri, name: block.name, mime: block.mimeType ?? undefined }]
    case "resource": {
      const { resource } = block
      const mime = resource.mimeType ?? undefined
      if ("text" in resource) return [{ _tag: "Document", uri: resource.uri, text: resource.text, mime }]
      return mime ? [{ _tag: "Media", mime, data: resource.blob, uri: resource.uri }] : []
    }
    case "audio":
      return []
  }
}

export const fromBlocks = (blocks: ReadonlyArray<Block>): ReadonlyArray<Content.Content> => blocks.flatMap(fromBlock)

export const toBlock = (content: Content.Content): Acp.ContentBlock => {
  switch (content._tag) {
    case "Text":
      return { type: "text", text: content.text }
    case "Link": {
      const { uri, name = uri, mime } = content
      return { type: "resource_link", uri, name, ...(mime && { mimeType: mime }) }
    }
    case "Document": {
      const { uri, text, mime } = content
      return { type: "resource", resource: { uri, text, ...(mime && { mimeType: mime }) } }
    }
    case "Media": {
      const { mime: mimeType, data, uri, name = "" } = content
      if (mimeType.startsWith("image/")) return { type: "image", mimeType, data, ...(uri && { uri }) }
      return {
        type: "resource",
        resource: { uri: uri ?? `attachment:${encodeURIComponent(name)}`, mimeType, blob: data },
      }
    }
  }
}
