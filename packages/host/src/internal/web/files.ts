/** The page's files, which hold no session's data and so need no pairing. */
import { createHash } from "node:crypto"
import { readFile } from "node:fs/promises"
import type { IncomingMessage, ServerResponse } from "node:http"
import { join } from "node:path"
import { promisify } from "node:util"
import { gzip } from "node:zlib"

export interface PageFile {
  readonly type: string
  readonly etag: string
  readonly plain: Buffer
  readonly gzipped: Buffer
}

/** No other path is served, so a request never names a file. */
const served = [
  ["/", "index.html", "text/html"],
  ["/page.js", "page.js", "text/javascript"],
  ["/page.css", "page.css", "text/css"],
  ["/icon.svg", "icon.svg", "image/svg+xml"],
] as const

/** Reads the files once, so that a running host keeps the page of its own version through an upgrade. */
export async function readPage(directory: string): Promise<ReadonlyMap<string, PageFile>> {
  const entries = served.map(async ([path, name, type]) => {
    const plain = await readFile(join(directory, name))
    const etag = `W/"${createHash("sha256").update(plain).digest("base64url")}"`
    return [path, { type: `${type}; charset=utf-8`, etag, plain, gzipped: await promisify(gzip)(plain) }] as const
  })
  return new Map(await Promise.all(entries))
}

export function sendFile({ headers }: IncomingMessage, response: ServerResponse, file: PageFile): void {
  response.setHeader("cache-control", "no-cache").setHeader("etag", file.etag).setHeader("vary", "accept-encoding")
  if (headers["if-none-match"] === file.etag) return void response.writeHead(304).end()
  const isGzipped = /\bgzip\b(?!;q=0(\.0*)?(,|$))/.test(headers["accept-encoding"] ?? "")
  const body = isGzipped ? file.gzipped : file.plain
  if (isGzipped) response.setHeader("content-encoding", "gzip")
  response.writeHead(200, { "content-type": file.type, "content-length": body.length }).end(body)
}
