/** What a message is made of, whichever backend reads it. */
import * as Schema from "effect/Schema"

/** What else the block held in the protocol in which it came, for a backend that passes it on in that protocol. */
const native = Schema.optional(Schema.Record(Schema.String, Schema.Unknown))

/** Plain text. `audience` marks text that is meant for one side only. */
export const Text = Schema.TaggedStruct("Text", {
  text: Schema.String,
  audience: Schema.optional(Schema.Literals(["user", "assistant"])),
  native,
})

/** Bytes carried in the message, such as an image. `data` is base64. */
export const Media = Schema.TaggedStruct("Media", {
  mime: Schema.String,
  data: Schema.String,
  name: Schema.optional(Schema.String),
  uri: Schema.optional(Schema.String),
  native,
})

/** A document whose text is carried in the message. */
export const Document = Schema.TaggedStruct("Document", {
  uri: Schema.String,
  text: Schema.String,
  mime: Schema.optional(Schema.String),
  native,
})

/** A reference that the backend may read for itself. */
export const Link = Schema.TaggedStruct("Link", {
  uri: Schema.String,
  name: Schema.optional(Schema.String),
  mime: Schema.optional(Schema.String),
  native,
})

/** One block of a message. */
export const Content = Schema.Union([Text, Media, Document, Link])
export type Content = typeof Content.Type

/** Content as callers may give it: a string is one text block. */
export type Input = string | ReadonlyArray<Content>

/** Turns a string into one text block, and leaves blocks as they are. */
export const from = (input: Input): ReadonlyArray<Content> =>
  typeof input === "string" ? [{ _tag: "Text", text: input }] : input

/** The text blocks, joined by line breaks. */
export const textOf = (content: ReadonlyArray<Content>): string =>
  content.flatMap((block) => (block._tag === "Text" ? [block.text] : [])).join("\n")

/** Whether a block is text that is meant for both the user and the model, as opposed to context that an editor has added. */
export const isTyped = (block: Content): block is Extract<Content, { readonly _tag: "Text" }> =>
  block._tag === "Text" && block.audience === undefined
