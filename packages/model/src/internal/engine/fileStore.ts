/**
 * Keeps sessions in the files of a `FileStore`. Each change is one line, whose body is packed as `packing.ts` describes, and
 * whose summary is the session's header. The revision is the size of the file.
 */
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import { BackendError } from "@acp-lifetime/core/Backend"
import type { HistoryFiles, Line, StoreError } from "@acp-lifetime/core/SessionFiles"
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"
import { Packer, Unpacker } from "./packing.ts"
import { applyChange, Change, Header, idIsTaken, type Store, unstorable } from "./store.ts"
import type { Cycle } from "./transcript.ts"

const { keep, cycles, continues } = Change.fields
const Body = Schema.Struct({ keep, cycles, continues })
const decodeBody = Schema.decodeUnknownSync(Body)
const HeaderText = Schema.fromJsonString(Header)

/** What has been written of a running cycle, up to this revision. */
interface Checkpoints {
  readonly packer: Packer
  readonly revision: number
  readonly summary: string
}

/** Past this many running cycles, a cycle writes its streaming text once more. */
const cyclesRemembered = 1000

const failed = ({ message }: StoreError): BackendError => new BackendError({ reason: "failed", message })

/** It throws unless the line can be read back. */
function lineOf({ session, ...change }: Change, packer: Packer, lastSummary: string | undefined): Line {
  const summary = JSON.stringify(session)
  const { body, json, isGrowth } = packer.pack(change, { mayGrow: summary === lastSummary })
  if (isGrowth) return { body }
  decodeBody(JSON.parse(json))
  Schema.decodeSync(HeaderText)(summary)
  return { body, summary }
}

/** A store on the history files. */
export function make(files: HistoryFiles): Store {
  const running = new BoundedMap<string, Checkpoints>(cyclesRemembered)

  return {
    load: Effect.fnUntraced(
      function* (sessionId) {
        const unpacker = new Unpacker(decodeBody)
        const all: Array<Cycle> = []
        let latestSummary: string | undefined
        const revision = yield* files.read(sessionId, ({ body, summary }) => {
          applyChange(all, unpacker.unpack(body))
          latestSummary = summary ?? latestSummary
        })
        if (latestSummary === undefined) return undefined
        const header = Schema.decodeOption(HeaderText)(latestSummary)
        if (Option.isSome(header)) return { header: header.value, cycles: all, revision }
        const message = `The stored history of session ${sessionId} is damaged. It has been left as it is.`
        return yield* new BackendError({ reason: "failed", message })
      },
      Effect.catchTag("StoreError", (error) => Effect.fail(failed(error))),
    ),

    save: Effect.fnUntraced(function* (change, size, { isCheckpoint }) {
      const { id } = change.session
      const earlier = running.get(id)?.revision === size ? running.get(id) : undefined
      running.delete(id)
      const packer = earlier?.packer ?? new Packer()
      const line = yield* Effect.try({ try: () => lineOf(change, packer, earlier?.summary), catch: unstorable })
      const revision = yield* Effect.mapError(files.append(id, line, { size, flush: !isCheckpoint }), (error) =>
        size === 0 && error.reason === "changed" ? idIsTaken(id) : failed(error),
      )
      const cycleGoesOn = isCheckpoint || (earlier !== undefined && change.cycles.length === 0)
      if (cycleGoesOn) running.set(id, { packer, revision, summary: line.summary ?? earlier?.summary ?? "" })
      return revision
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
