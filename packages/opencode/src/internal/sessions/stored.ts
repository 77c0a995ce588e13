/** What the backend keeps in OpenCode's `metadata`. Later releases must read these formats, so only add to them. */
import { Backend, SessionEvent } from "@acp-lifetime/core"
import { levelOf, metadataKey } from "@acp-lifetime/rpc"
import * as Schema from "effect/Schema"
import type * as Wire from "../transport/wire.ts"

const Tag = Schema.Struct({
  v: Schema.Literal(1),
  turn: Schema.String,
  command: Schema.optional(SessionEvent.TypedCommand),
})
const isTag = Schema.is(Tag)

/** The server sends a session's whole record to every client at each change, so a command's text has a limit. */
const longestText = 4000

/** A command in the form that is stored. A text beyond the limit is cut, and ends with an ellipsis. */
export const storedCommand = ({ name, text }: SessionEvent.TypedCommand): SessionEvent.TypedCommand => ({
  name,
  text: text.length > longestText ? `${text.slice(0, longestText).toWellFormed()}…` : text,
})

/** The metadata of an input that belongs to a turn. `command` is set if a host's command sends the input. */
export const tag = (turn: string, command?: SessionEvent.TypedCommand): Wire.Fields => ({
  [metadataKey]: { v: 1, turn, ...(command && { command: storedCommand(command) }) },
})

/** The tag in an input's metadata, if a host sent the input. */
export const tagOf = (metadata: Wire.Fields | undefined): typeof Tag.Type | undefined => {
  const value = metadata?.[metadataKey]
  return isTag(value) ? value : undefined
}

/** The part of a session's history that one of the server's commands made. The first release stored no optional field but `to`. */
const Range = Schema.Struct({
  turn: Schema.String,
  /** The command's inputs are stored after `from` and up to `to`, unless the clock is set back. */
  from: Schema.Finite,
  /** This is unset while the command runs, and stays so if its host quits. */
  to: Schema.optional(Schema.Finite),
  /** The command as it was typed. */
  name: Schema.optional(Schema.String),
  text: Schema.optional(Schema.String),
  /** The time of the last message before the command, or 0 if there was none. */
  after: Schema.optional(Schema.Finite),
  /** The times of the command's inputs, once it is over. */
  inputs: Schema.optional(Schema.Array(Schema.Finite)),
  /** Set if the host stopped waiting for the executor, which may go on to send more inputs. */
  stopped: Schema.optional(Schema.Boolean),
})
export type Range = typeof Range.Type

/** The command of a range as it was typed, if that was stored. */
export const commandOf = ({ name, text = "" }: Range): SessionEvent.TypedCommand | undefined =>
  name === undefined ? undefined : { name, text }

/** Something that the user has allowed for one session. */
const Grant = Schema.Struct({ action: Schema.String, pattern: Schema.String })
export type Grant = typeof Grant.Type

/** An undo of the message `before` and all that follows. `filesAt` is the server's time at which it restored files, if it did. */
const Undo = Schema.Struct({ before: Schema.String, filesAt: Schema.optional(Schema.Finite) })
export type Undo = typeof Undo.Type

const SessionRecord = Schema.Struct({
  v: Schema.Literal(1),
  commands: Schema.optional(Schema.Array(Range)),
  /** The message at which this backend staged a revert. */
  staged: Schema.optional(Schema.String),
  /** The latest undos, oldest first. They count only while a revert is staged at one of them. */
  undone: Schema.optional(Schema.Array(Undo)),
  /** The MCP servers of other sessions, for which this backend has given the session deny rules. */
  hiddenServers: Schema.optional(Schema.Array(Schema.String)),
  /** The directories that the session has moved away from. A rollback removes a move's message, but does not move back. */
  movedFrom: Schema.optional(Schema.Array(Schema.String)),
  /** The grants of the session with this id. Forks and subagents inherit the record. */
  allowed: Schema.optional(Schema.Struct({ session: Schema.String, grants: Schema.Array(Grant) })),
})
export type SessionRecord = typeof SessionRecord.Type

const isRecord = Schema.is(SessionRecord)

/** The backend's record in a session's metadata. One that is missing or unreadable is empty. */
export const recordOf = (session: Pick<Wire.SessionData, "metadata">): SessionRecord => {
  const value = session.metadata?.[metadataKey]
  return isRecord(value) ? value : { v: 1 }
}

/** The undos that can be taken back, oldest first. The session's revert is staged at the last. */
export const undosOf = (session: Wire.SessionData): ReadonlyArray<Undo> => {
  const { undone = [] } = recordOf(session)
  return undone.slice(0, undone.findIndex(({ before }) => before === session.revert?.messageID) + 1)
}

/** The first of the messages that the server still lists although they have been undone, if there are any. */
export const firstUndone = (session: Wire.SessionData): string | undefined => undosOf(session).at(-1)?.before

/** False if the session has a record that writing ours would destroy. */
export const isWritable = (session: Wire.SessionData): boolean => isRecord(session.metadata?.[metadataKey] ?? { v: 1 })

/** Whether the session has ever been given a record, and nobody has erased it. */
export const hasRecord = ({ metadata }: Pick<Wire.SessionData, "metadata">): boolean =>
  metadata?.[metadataKey] !== undefined

/** The session's whole metadata with this record in it. A record that says nothing is not added, but one is never removed. */
export const withRecord = (session: Wire.SessionData, record: SessionRecord): Wire.Fields => {
  const slim = { ...record, commands: record.commands?.length === 0 ? undefined : record.commands }
  const empty = Object.values(slim).filter((value) => value !== undefined).length === 1
  return { ...session.metadata, [metadataKey]: empty && !hasRecord(session) ? undefined : slim }
}

/** Stock `opencode acp` uses the same key, so either agent can continue the other's sessions. */
export const directoriesKey = "opencode.acp.additionalDirectories"

const isDirectories = Schema.is(Schema.Array(Schema.String))

/** The further directories that a session may use, if it has any. */
export const directoriesOf = (session: Wire.SessionData): ReadonlyArray<string> | undefined => {
  const value = session.metadata?.[directoriesKey]
  return isDirectories(value) && value.length > 0 ? value : undefined
}

const isAllow = Schema.is(Backend.Allow)

/** The session's level, if it has one. A level of a later release counts as the strictest. */
export const allowOf = (session: Wire.SessionData): Pick<Backend.SessionInfo, "allow"> => {
  const value = levelOf(session)
  return value === undefined ? {} : { allow: isAllow(value) ? value : "read" }
}
