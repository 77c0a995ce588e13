/**
 * Keeps sessions in the files of a `FileStore`. Each change is one line, whose body is packed as `packing.ts` describes, and
 * whose summary is the session's header. The revision is the size of the file.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import * as SchemaJITCompiler from "effect/schema/SchemaJITCompiler"
import { BackendError } from "@acp-lifetime/core/Backend"
import type { HistoryFiles, StoreError } from "@acp-lifetime/core/SessionFiles"
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"
import { Packer } from "./packing.ts"
import { applyChange, Change, Header, idIsTaken, type Store, unstorable } from "./store.ts"
import type { Cycle } from "./transcript.ts"
import { type Reread, Unpacker } from "./unpacking.ts"

const { keep, cycles, continues } = Change.fields
const Body = Schema.Struct({ keep, cycles, continues })
const decodeBody = Schema.decodeUnknownSync(Body)
const HeaderText = Schema.fromJsonString(Header)

/** What has been written of a running cycle, up to this revision. */
interface Checkpoints {
  readonly packer: Packer
  readonly unpacker: Unpacker<typeof Body.Type>
  readonly revision: number
  readonly summary: string
}

/** Past this many running cycles, a cycle writes its streaming text once more. */
const cyclesRemembered = 1000

const failed = ({ message }: StoreError): BackendError => new BackendError({ reason: "failed", message })

const headerIn = (sessionId: string, summary: string): Effect.Effect<Header, BackendError> =>
  Effect.mapError(Schema.decodeEffect(HeaderText)(summary), () => {
    const message = `The stored history of session ${sessionId} is damaged. It has been left as it is.`
    return new BackendError({ reason: "failed", message })
  })

/** A store on the history files. */
export function make(files: HistoryFiles): Store {
  // A long history has tens of thousands of bodies, and a compiled decoder reads them several times as fast.
  SchemaJITCompiler.enable(Body.ast)
  const running = new BoundedMap<string, Checkpoints>(cyclesRemembered)

  const rereadAt =
    (sessionId: string, line: { readonly offset: number }): Reread =>
    (start, length) =>
      files.readAt(sessionId, line.offset + start, length)

  return {
    load: Effect.fnUntraced(
      function* (sessionId) {
        const unpacker = new Unpacker(decodeBody, files.bytesOf)
        const all: Array<Cycle> = []
        let latestSummary: string | undefined
        const revision = yield* files.read(sessionId, ({ body, summary }, offset) => {
          applyChange(all, unpacker.unpack(body, rereadAt(sessionId, { offset })))
          latestSummary = summary ?? latestSummary
        })
        if (latestSummary === undefined) return undefined
        return { header: yield* headerIn(sessionId, latestSummary), cycles: all, revision }
      },
      Effect.catchTag("StoreError", (error) => Effect.fail(failed(error))),
    ),

    headerOf: (sessionId) =>
      Effect.flatMap(Effect.mapError(files.summaryOf(sessionId), failed), (summary) =>
        summary === undefined ? Effect.undefined : headerIn(sessionId, summary),
      ),

    save: Effect.fnUntraced(function* ({ session, ...change }, size, { isCheckpoint }) {
      const { id } = session
      const earlier = running.get(id)?.revision === size ? running.get(id) : undefined
      running.delete(id)
      const { packer = new Packer(), unpacker = new Unpacker(decodeBody, files.bytesOf) } = earlier ?? {}
      const place = { offset: 0 }
      // The line is read back before it is written, because one that cannot be read would spoil the whole history.
      const { line, summary, stored } = yield* Effect.try({
        try: () => {
          const summary = JSON.stringify(session)
          Schema.decodeSync(HeaderText)(summary)
          const { body, isGrowth } = packer.pack(change, { mayGrow: summary === earlier?.summary })
          return {
            line: isGrowth ? { body } : { body, summary },
            summary,
            stored: unpacker.unpack(body, rereadAt(id, place)),
          }
        },
        catch: unstorable,
      })
      const written = yield* Effect.mapError(files.append(id, line, { size, flush: !isCheckpoint }), (error) =>
        size === 0 && error.reason === "changed" ? idIsTaken(id) : failed(error),
      )
      place.offset = written.offset
      const cycleGoesOn = isCheckpoint || (earlier !== undefined && change.cycles.length === 0)
      if (cycleGoesOn) running.set(id, { packer, unpacker, revision: written.size, summary })
      return { revision: written.size, cycles: stored.cycles }
    }),

    hasChanged: (sessionId, revision) =>
      Effect.mapBoth(files.sizeOf(sessionId), { onSuccess: (size) => size !== revision, onFailure: failed }),

    remove: (sessionId) => Effect.mapError(files.remove(sessionId), failed),

    headers: Effect.mapBoth(files.summaries, {
      onSuccess: (summaries) => summaries.flatMap((text) => Option.toArray(Schema.decodeOption(HeaderText)(text))),
      onFailure: failed,
    }),
  }
}
