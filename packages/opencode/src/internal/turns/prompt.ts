/** Converts a message's content to an OpenCode prompt, by the rules of stock `opencode acp`. */
import { basename } from "node:path"
import { fileURLToPath, pathToFileURL } from "node:url"
import type { Content } from "@acp-lifetime/core"
import * as Option from "effect/Option"
import { withLineQuery } from "../events/lineRanges.ts"

/** The parts of a message in the form that OpenCode takes. */
export interface Prompt {
  readonly text: string
  readonly files: ReadonlyArray<{ readonly uri: string; readonly name: string; readonly description?: string }>
  /** Text for the model alone. */
  readonly context: ReadonlyArray<string>
}

const toPath = Option.liftThrowable((uri: string) => fileURLToPath(uri))

/** The path that a `file:` URI names. */
export const pathOf = (uri: string): string | undefined => Option.getOrUndefined(toPath(uri))

const nameOf = (uri: string): string => basename(pathOf(uri) ?? uri)

/** The `file:` URI that the server should read for a link, if any. */
const fileOf = (uri: string): string | undefined => {
  if (pathOf(uri) !== undefined) return uri
  const url = uri.startsWith("zed://") && URL.canParse(uri) ? new URL(uri) : undefined
  const path = url?.searchParams.get("path")
  return url && path ? pathToFileURL(path).href + url.hash : undefined
}

const labelOf = (uri: string): string => {
  const path = pathOf(uri)
  if (path === undefined) return uri
  const line = /#L(\d+)/.exec(uri)?.[1]
  return line === undefined ? path : `${path}:${line}`
}

/** A link to a file in `unreadable` becomes text, like a link to anything else. */
export const toPrompt = (content: ReadonlyArray<Content.Content>, unreadable: ReadonlyArray<string> = []): Prompt => {
  const text: Array<string> = []
  const context: Array<string> = []
  const files: Array<Prompt["files"][number]> = []
  const link = (uri: string, name = nameOf(uri)): void => {
    const file = fileOf(uri)
    const excerpt = file === undefined ? undefined : withLineQuery(file)
    if (excerpt === undefined || unreadable.includes(excerpt.uri)) text.push(`[${name}](${uri})`)
    else files.push({ ...excerpt, name })
  }
  for (const block of content) {
    if (block._tag === "Text") {
      if (block.audience === undefined) text.push(block.text)
      else if (block.audience === "assistant") context.push(block.text)
    } else if (block._tag === "Document") text.push(`[${labelOf(block.uri)}]\n${block.text}`)
    else if (block._tag === "Link") link(block.uri, block.name)
    else if (block.data === "") {
      if (block.uri !== undefined) link(block.uri, block.name)
    } else {
      const named = block.uri === undefined || block.uri.startsWith("data:") ? "" : nameOf(block.uri)
      const name = block.name ?? (named || (block.mime.startsWith("image/") ? "image" : "file"))
      files.push({ uri: `data:${block.mime};base64,${block.data}`, name })
    }
  }
  return { text: text.join("\n"), files, context }
}
