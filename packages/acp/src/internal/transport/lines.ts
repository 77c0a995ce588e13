/**
 * Filters out oversized lines before the SDK reads them. The SDK would close the connection without any message, which
 * would end the agent.
 */
import { Buffer } from "node:buffer"
import { type AnyMessage, RequestError, type RequestId } from "@agentclientprotocol/sdk/unstable"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"

const maxLineBytes = 32 * 1024 * 1024
const edgeBytes = 1024
const newline = 0x0a

const decodeRequest = Schema.decodeUnknownOption(
  Schema.fromJsonString(Schema.Struct({ id: Schema.Union([Schema.String, Schema.Finite]), method: Schema.String })),
)

/** Only `params` can be large, so the fields before and after it fit in the two ends of the line. */
const idOf = (head: string, tail: string): RequestId => {
  const before = /^.*?"params"\s*:/s.exec(head)?.[0]
  const after = /[^\]}]*\}\s*$/.exec(tail)?.[0]
  return Option.getOrUndefined(decodeRequest(`${before}null${after}`))?.id ?? null
}

const refusal = (id: RequestId, bytes: number): AnyMessage => {
  const message = `The message has ${bytes} bytes, and the limit is ${maxLineBytes}. Send less at once.`
  return { jsonrpc: "2.0", id, error: RequestError.invalidParams({ reason: "too-large" }, message).toErrorResponse() }
}

/**
 * Passes on whole lines. For a line that is too long, the filter keeps only the two ends, and uses them to answer the
 * request with an error.
 */
export const makeLineFilter = (
  refuse: (response: AnyMessage) => Promise<void>,
): TransformStream<Uint8Array, Uint8Array> => {
  let pieces: Array<Uint8Array> = []
  let bytes = 0
  let head: string | undefined
  let tail: Uint8Array = new Uint8Array()

  const add = (piece: Uint8Array): void => {
    pieces.push(piece)
    bytes += piece.length
    if (bytes <= maxLineBytes) return
    head ??= Buffer.concat(pieces, edgeBytes).toString()
    const ends = pieces.splice(0).map((each) => each.subarray(-edgeBytes))
    tail = Buffer.concat([tail, ...ends]).subarray(-edgeBytes)
  }

  const endLine = async (controller: TransformStreamDefaultController<Uint8Array>): Promise<void> => {
    if (head === undefined) for (const piece of pieces) controller.enqueue(piece)
    else await refuse(refusal(idOf(head, Buffer.from(tail).toString()), bytes))
    pieces = []
    bytes = 0
    head = undefined
  }

  return new TransformStream({
    transform: async (chunk, controller) => {
      let start = 0
      for (let end = chunk.indexOf(newline) + 1; end > 0; end = chunk.indexOf(newline, start) + 1) {
        add(chunk.subarray(start, end))
        await endLine(controller)
        start = end
      }
      if (start < chunk.length) add(chunk.subarray(start))
    },
    flush: endLine,
  })
}
