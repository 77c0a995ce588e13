/** What the backend keeps in OpenCode's `metadata`. Later releases must read these formats, so only add to them. */
import { metadataKey } from "@acp-lifetime/rpc"
import * as Schema from "effect/Schema"
import type * as Wire from "../transport/wire.ts"

const isTag = Schema.is(Schema.Struct({ v: Schema.Literal(1), turn: Schema.String }))

/** The metadata of an input that belongs to a turn. */
export const tag = (turn: string): Wire.Fields => ({ [metadataKey]: { v: 1, turn } })

export const turnOf = (metadata: Wire.Fields | undefined): string | undefined => {
  const value = metadata?.[metadataKey]
  return isTag(value) ? value.turn : undefined
}

/** A command's turn owns the untagged inputs stored after `from` and up to `to`, by the server's clock. */
const Range = Schema.Struct({ turn: Schema.String, from: Schema.Finite, to: Schema.optional(Schema.Finite) })
export type Range = typeof Range.Type

const SessionRecord = Schema.Struct({
  v: Schema.Literal(1),
  commands: Schema.optional(Schema.Array(Range)),
  /** The message at which this backend staged a revert. */
  staged: Schema.optional(Schema.String),
})
export type SessionRecord = typeof SessionRecord.Type

const isRecord = Schema.is(SessionRecord)

export const recordOf = (session: Wire.Session): SessionRecord => {
  const value = session.metadata?.[metadataKey]
  return isRecord(value) ? value : { v: 1 }
}

/** False if the session has a record that writing ours would destroy. */
export const isWritable = (session: Wire.Session): boolean => isRecord(session.metadata?.[metadataKey] ?? { v: 1 })

/** The session's whole metadata with this record in it. A record that says nothing is left out. */
export const withRecord = (session: Wire.Session, record: SessionRecord): Wire.Fields => {
  const slim = { ...record, commands: record.commands?.length === 0 ? undefined : record.commands }
  const empty = Object.values(slim).filter((value) => value !== undefined).length === 1
  return { ...session.metadata, [metadataKey]: empty ? undefined : slim }
}

/** Stock `opencode acp` uses the same key, so either agent can continue the other's sessions. */
export const directoriesKey = "opencode.acp.additionalDirectories"

const isDirectories = Schema.is(Schema.Array(Schema.String))

export const directoriesOf = (session: Wire.Session): ReadonlyArray<string> | undefined => {
  const value = session.metadata?.[directoriesKey]
  return isDirectories(value) && value.length > 0 ? value : undefined
}
