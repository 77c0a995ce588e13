/** Keeps every frame far below the 32 MiB at which an SDK client drops the connection. */
import { Buffer } from "node:buffer"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Predicate from "effect/Predicate"

const MiB = 1024 * 1024
const contentBytes = 8 * MiB
const rawBytes = 2 * MiB
const chunkLength = MiB
const labelLength = 16 * 1024
/** JSON spends at most this many bytes on one UTF-16 unit. */
const worstCase = 6
const longestNumber = 25

const bytes = (value: unknown): number => Buffer.byteLength(JSON.stringify(value) ?? "")

/** The most that `bytes` can give. Nearly every value is far below its limit, and this shows that without encoding it. */
const mostBytes = (value: unknown): number => {
  if (typeof value === "string") return worstCase * value.length + 2
  if (typeof value !== "object" || value === null) return longestNumber
  if ("toJSON" in value) return Infinity
  if (Array.isArray(value)) return Array.from(value).reduce((sum: number, item) => sum + mostBytes(item) + 1, 2)
  let sum = 2
  for (const key in value) sum += mostBytes(key) + mostBytes((value as Record<string, unknown>)[key]) + 2
  return sum
}

const isWithin = (value: unknown, limit: number): boolean => mostBytes(value) <= limit || bytes(value) <= limit

/** The start of a text, never ending in half a surrogate pair. */
const head = (text: string, length: number): string =>
  text.slice(0, (text.codePointAt(length - 1) ?? 0) > 0xffff ? length - 1 : length)

/** The end of a text, never starting with half a surrogate pair. */
export const tail = (text: string, length: number): string =>
  text.slice((text.codePointAt(text.length - length - 1) ?? 0) > 0xffff ? 1 - length : -length)

const truncate = (text: string, length: number): string => {
  if (text.length <= length) return text
  const kept = head(text, length)
  return `${kept}\n[Cut: ${text.length - kept.length} more characters are too large to show.]`
}

/** A title or an error message, cut short if it is far longer than anyone reads. */
export const label = (text: string): string => truncate(text, labelLength)

/** A text that has to fit in one frame, cut short if it does not. */
export const whole = (text: string): string => truncate(text, chunkLength)

/** A text as pieces of one frame each. */
export const split = (text: string): ReadonlyArray<string> => {
  const pieces: Array<string> = []
  let rest = text
  while (rest.length > chunkLength) {
    const piece = head(rest, chunkLength)
    pieces.push(piece)
    rest = rest.slice(piece.length)
  }
  pieces.push(rest)
  return pieces
}

/** Whether a value is small enough to be the content of one frame. */
export const fits = (value: unknown): boolean => isWithin(value, contentBytes)

/** The note that stands in for something that does not fit. */
export const leftOut = (what: string): Acp.ContentBlock => ({
  type: "text",
  text: `[Cut: ${label(what)} is too large to show.]`,
})

/** A tool's raw input or output. Its short fields, such as a path, survive. */
export const raw = (value: unknown): unknown => {
  if (isWithin(value, rawBytes)) return value
  const shorten = (field: unknown): unknown =>
    bytes(field) <= labelLength ? field : label(Predicate.isString(field) ? field : JSON.stringify(field))
  if (!Predicate.isObject(value)) return shorten(value)
  const fields = Object.fromEntries(Object.entries(value).map(([key, field]) => [key, shorten(field)]))
  return bytes(fields) <= rawBytes ? fields : shorten(value)
}

/** A text is cut short. Half a diff or image would mislead, so those are left out, with one note for all. */
export const toolContent = (items: ReadonlyArray<Acp.ToolCallContent>): Array<Acp.ToolCallContent> => {
  if (mostBytes(items) <= contentBytes) return [...items]
  const kept: Array<Acp.ToolCallContent> = []
  const dropped: Array<string> = []
  let room = contentBytes
  for (const item of items) {
    const size = bytes(item)
    if (size <= room) {
      kept.push(item)
      room -= size
    } else if (item.type === "content" && item.content.type === "text" && room > labelLength) {
      const shorter = {
        ...item,
        content: { ...item.content, text: truncate(item.content.text, Math.floor(room / worstCase)) },
      }
      kept.push(shorter)
      room -= bytes(shorter)
    } else dropped.push(item.type === "diff" ? `the diff of ${item.path}` : "a part of the result")
  }
  return dropped.length === 0
    ? kept
    : [...kept, { type: "content", content: leftOut([...new Set(dropped)].join(", ")) }]
}
