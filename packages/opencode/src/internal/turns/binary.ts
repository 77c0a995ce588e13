/**
 * Attachments that no model is shown. OpenCode passes on text, four kinds of image and PDF, which it tells apart by their
 * bytes. It stores any other file, and says nothing about it to the model.
 */
import { open, stat } from "node:fs/promises"
import type { Content } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import { pathOf, toPrompt } from "./prompt.ts"

const sampleSize = 4096

// oxlint-disable-next-line no-control-regex
const imageOrPdf = /^(\x89PNG|\xff\xd8\xff|GIF8|RIFF.{4}WEBP|%PDF-)/s

/** Whether a file that begins with these bytes is kept from the model. The last character may be cut short. */
const isOpaque = (start: Buffer): boolean =>
  !imageOrPdf.test(start.toString("latin1", 0, 12)) &&
  (start.includes(0) || start.toString().slice(0, -1).includes("\ufffd"))

const isOpaqueFile = async (path: string): Promise<boolean> => {
  if (!(await stat(path)).isFile()) return false
  const file = await open(path)
  const { buffer, bytesRead } = await file.read(Buffer.alloc(sampleSize), 0, sampleSize, 0).finally(() => file.close())
  return isOpaque(buffer.subarray(0, bytesRead))
}

/** The URIs of the linked files that OpenCode would keep from the model. As text, a link lets the model open one with a tool. */
export const opaqueLinks = (content: ReadonlyArray<Content.Content>): Effect.Effect<ReadonlyArray<string>> =>
  Effect.filter(
    toPrompt(content).files.map(({ uri }) => uri),
    (uri) => {
      const path = uri.startsWith("file:") ? pathOf(uri) : undefined
      return path === undefined
        ? Effect.succeed(false)
        : Effect.orElseSucceed(
            Effect.tryPromise(() => isOpaqueFile(path)),
            () => false,
          )
    },
  )

/** Text for the model alone, on each embedded file that OpenCode will keep from it. */
export const opaqueNotes = (content: ReadonlyArray<Content.Content>): ReadonlyArray<string> =>
  content.flatMap((block) => {
    if (block._tag !== "Media" || !isOpaque(Buffer.from(block.data.slice(0, sampleSize), "base64"))) return []
    const uri = block.uri === undefined || block.uri.startsWith("data:") ? undefined : block.uri
    const name = (uri && pathOf(uri)) ?? uri ?? block.name ?? "a file"
    return [`The user attached ${name} (${block.mime}) to the next message. Its content cannot be shown to you.`]
  })
