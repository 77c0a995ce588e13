/** Two consumers of each runtime. The witness always reads, and the laggard stalls. They must get the same updates. */
import { Sessions, type Turn } from "@acp-lifetime/core"
import { Effect, Latch } from "effect"
import { tokensOf } from "../log.ts"
import { Transcripts } from "../transcripts.ts"
import type { Referee } from "./referee.ts"

const compared = ["_tag", "sessionId", "turnId", "inputId", "partId", "callId", "requestId", "text", "name"]

/** A full buffer joins deltas, shows the queue as it is by then, and cannot read a withdrawn input back. */
function linesOf(update: Turn.Update): ReadonlyArray<string> {
  if (update._tag === "TextDelta" && tokensOf(update.text).length > 0) return tokensOf(update.text)
  return [JSON.stringify(update, update._tag === "InputAdmitted" ? compared : [...compared, "content"])]
}

export class Observers {
  /** The laggard handles no update while this is closed. */
  readonly reading = Latch.makeUnsafe(true)
  /** The witness's hold on the present runtime. */
  session: Sessions.Observed | undefined
  readonly transcripts: Transcripts
  readonly #referee: Referee
  readonly #runtimes = new Map<object, { readonly witness: Array<string>; readonly laggard: Array<string> }>()

  constructor(referee: Referee) {
    this.#referee = referee
    this.transcripts = new Transcripts(referee)
  }

  /** Follows every runtime of the host that is in the context. */
  readonly observe = Effect.gen({ self: this }, function* () {
    const sessions = yield* Sessions.Sessions
    yield* this.transcripts.observe
    let seen = { witness: new Array<string>(), laggard: new Array<string>() }
    const record = (lines: Array<string>) => (update: Turn.Update) =>
      Effect.sync(() => void lines.push(...linesOf(update)))
    yield* sessions.observe((session) =>
      Effect.gen({ self: this }, function* () {
        this.session = this.#referee.runtime = session
        this.#runtimes.set(session, (seen = { witness: [], laggard: [] }))
        yield* Effect.addFinalizer(() => Effect.sync(() => this.#ended(session)))
        return record(seen.witness)
      }),
    )
    yield* sessions.observe(() =>
      Effect.sync(() => {
        const handle = record(seen.laggard)
        return (update: Turn.Update) => Effect.andThen(this.reading.await, handle(update))
      }),
    )
  })

  #ended(session: Sessions.Observed): void {
    if (this.session === session) this.session = this.#referee.runtime = undefined
  }

  /** Once all is at rest. The laggard loses what it had not read when a runtime ended. */
  compare(): void {
    for (const [session, { witness, laggard }] of this.#runtimes) {
      const longer = session === this.session && witness.length > laggard.length ? witness : laggard
      const index = longer.findIndex((_line, at) => witness[at] !== laggard[at])
      this.#referee.hold(
        "same updates",
        index < 0,
        `one consumer gets ${witness[index]}, and another ${laggard[index]}`,
      )
    }
  }
}
