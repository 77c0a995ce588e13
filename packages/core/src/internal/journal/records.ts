/**
 * The stored format of the runtime's journal, version 1. Every later release must read it. A session has one record named
 * `turns`, and one named `request-N` for each prompt or command that has been accepted and is not over. A turn
 * whose request is missing is over: removing the request is how that is stored while the disk is too full for a write.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type Journal, JournalError } from "../../Journal.ts"
import { TypedCommand } from "../../SessionEvent.ts"
import { Ending, Request } from "../../Turn.ts"
import { agentName, turnsName } from "./names.ts"

const Accepted = Schema.Struct({ turnId: Schema.String, requestNumber: Schema.Int })

/** A turn that the runtime has accepted. Its prompt or command is in the record `request-<requestNumber>`. */
export type Accepted = typeof Accepted.Type

const TurnsRecord = Schema.Struct({
  version: Schema.Literal(1),
  /** The turns that have not started, in the order of the queue. Nothing of them has been sent. */
  queue: Schema.Array(Accepted),
  /** The turn that has started. It is stored before its first message is sent, and before its executor runs. */
  running: Schema.optional(
    Schema.Struct({
      ...Accepted.fields,
      /** True once the backend has read one of its messages. */
      inHistory: Schema.Boolean,
      /** True for a command that asked to be resumed. */
      resumable: Schema.Boolean,
      /** When the machine started, for a prompt whose later progress is stored without a flush. */
      bootedAt: Schema.optional(Schema.Finite),
    }),
  ),
  /** The latest turn of this host, if it ended here while the backend may have gone on with it. */
  leftRunning: Schema.optional(Schema.String),
  /** True from the user's stop until the backend has confirmed it, and after that for as long as it may resume the work. */
  stopIsUnconfirmed: Schema.Boolean,
  /** Set while that stop is also of background work. It is the mark of the latest cycle that had started by then. */
  backgroundStopAt: Schema.optional(Schema.Finite),
  /** Ended turns, oldest first. */
  ended: Schema.Array(Schema.Struct({ ...Ending.fields, command: Schema.optional(TypedCommand) })),
})

/** The state of a session's turns. */
export type TurnsRecord = typeof TurnsRecord.Type

/** A turn with its result. */
export type Ended = TurnsRecord["ended"][number]

const RequestRecord = Schema.Struct({ version: Schema.Literal(1), request: Request })

/** The record of a session that has nothing in the journal. */
export const emptyRecord: TurnsRecord = { version: 1, queue: [], stopIsUnconfirmed: false, ended: [] }

export { agentName, turnsName }

/** The name of the record that holds an accepted request. */
export const requestName = (requestNumber: number): string => `request-${requestNumber}`

/** The record that holds an accepted request. */
export const requestRecord = (request: Request): typeof RequestRecord.Type => ({ version: 1, request })

/** Fails with an error that names the record, if the schema does not accept it. */
export const decode = <A>(schema: Schema.Decoder<A>, sessionId: string, name: string, stored: unknown) =>
  Effect.mapError(Schema.decodeUnknownEffect(schema)(stored), () => {
    const what = `The record "${name}" in the journal of session ${sessionId}`
    return new JournalError({ message: `${what} is damaged, or is from a newer release. It has been left as it is.` })
  })

/** The clock may be corrected by this much while the machine runs. No machine restarts more quickly. */
const sameBootMillis = 2000

/** A power cut may have lost every sign that a prompt was read, so after a restart of the machine it counts as read. */
function asFoundAfterBoot(record: TurnsRecord, bootedAt: number | undefined): TurnsRecord {
  const { running } = record
  if (running?.bootedAt === undefined || bootedAt === undefined) return record
  const isSameBoot = Math.abs(running.bootedAt - bootedAt) <= sameBootMillis
  return isSameBoot ? record : { ...record, running: { ...running, inHistory: true } }
}

/** Reads the state of a session's turns. */
export const readTurns = (journal: Journal["Service"], sessionId: string): Effect.Effect<TurnsRecord, JournalError> =>
  Effect.flatMap(journal.read(sessionId, turnsName), (stored) =>
    stored === undefined
      ? Effect.succeed(emptyRecord)
      : Effect.map(decode(TurnsRecord, sessionId, turnsName, stored), (record) =>
          asFoundAfterBoot(record, journal.files?.bootedAt),
        ),
  )

/** Reads the prompt or command of an accepted turn. It gives `undefined` if the turn is over. */
export const readRequest = (
  journal: Journal["Service"],
  sessionId: string,
  { requestNumber }: Accepted,
): Effect.Effect<Request | undefined, JournalError> =>
  journal.read(sessionId, requestName(requestNumber)).pipe(
    Effect.flatMap((stored) =>
      decode(Schema.UndefinedOr(RequestRecord), sessionId, requestName(requestNumber), stored),
    ),
    Effect.map((record) => record?.request),
  )
