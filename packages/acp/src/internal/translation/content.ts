/** Content blocks, from ACP's form to the library's and back. */
import type { Content, SessionEvent } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { InvalidParams } from "../connection/errors.ts"

/** A field that a client may leave out or set to `null`. */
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
/** A block of a prompt. */
export type Block = typeof Block.Type

const refuse = (message: string): Result.Result<never, InvalidParams> =>
  Result.fail(new InvalidParams({ message, data: { field: "prompt" } }))

const fromBlock = (block: Block): Result.Result<Content.Content, InvalidParams> => {
  switch (block.type) {
    case "text": {
      const [audience, ...others] = new Set(block.annotations?.audience)
      const single = others.length === 0 && (audience === "user" || audience === "assistant")
      return Result.succeed({ _tag: "Text", text: block.text, ...(single && { audience }) })
    }
    case "image": {
      const { data, uri, mimeType: mime } = block
      if (data) return Result.succeed({ _tag: "Media", mime, data, uri: uri ?? undefined })
      return uri ? Result.succeed({ _tag: "Link", uri, mime }) : refuse("an image has neither data nor a uri")
    }
    case "resource_link":
      return Result.succeed({ _tag: "Link", uri: block.uri, name: block.name, mime: block.mimeType ?? undefined })
    case "resource": {
      const { resource } = block
      const { uri } = resource
      const mime = resource.mimeType ?? undefined
      if ("text" in resource) return Result.succeed({ _tag: "Document", uri, text: resource.text, mime })
      return Result.succeed({ _tag: "Media", mime: mime ?? "application/octet-stream", data: resource.blob, uri })
    }
    case "audio":
      return refuse("this agent takes no audio; send the message without it")
  }
}

/**
 * Converts a prompt's blocks to content. One unusable block fails the whole message, because the model would otherwise
 * answer a message that it had only partly read.
 */
export const fromBlocks = (
  blocks: ReadonlyArray<Block>,
): Effect.Effect<ReadonlyArray<Content.Content>, InvalidParams> => Effect.fromResult(Result.all(blocks.map(fromBlock)))

/** A command as the user typed it. */
export const commandLine = ({ name, text }: SessionEvent.TypedCommand): string =>
  text ? `/${name} ${text}` : `/${name}`

/** Content as an ACP block. */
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
