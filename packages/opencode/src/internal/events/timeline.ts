/**
 * Turns the times at which a session's cycles start and end into marks, which never go down.
 *
 * OpenCode stamps cycles with its wall clock, which steps backwards after a time sync. So a time only identifies a
 * start or an end, and the order comes from the stream and from the list of messages. A mark is the time plus an
 * offset. The offset is 0 until the clock is found to have been set back.
 */

/** The start or end of a cycle, by the server's clock. */
export interface Stamp {
  readonly kind: "start" | "end"
  readonly time: number
}

interface Marked extends Stamp {
  readonly mark: number
}

/** All sessions share the offset, so that a subagent's marks can be compared with its parent's. */
export interface Offset {
  millis: number
}

/** When the offset is raised, this much room is left for the cycles that the stream has yet to show. */
const room = 60 * 60 * 1000

const mostRemembered = 512

const keyOf = ({ kind, time }: Stamp): string => `${kind} ${time}`

/** The mark of a time that came before `next`. It keeps its distance from `next`, unless the clock was set back between. */
const markBefore = (next: Marked, time: number): number =>
  Math.max(next.mark - (time <= next.time ? next.time - time : 1), Number.MIN_VALUE)

/** The marks of one session. */
export class Timeline {
  readonly #offset: Offset
  #marks = new Map<string, number>()
  #latest: Marked | undefined

  constructor(offset: Offset) {
    this.#offset = offset
  }

  /** The last start or end that is known. It is replaced whenever a later one is learned. */
  get latest(): Stamp | undefined {
    return this.#latest
  }

  /** The mark that this stamp was given before, if any. */
  known(stamp: Stamp): number | undefined {
    return this.#marks.get(keyOf(stamp))
  }

  /**
   * The mark of a stamp that comes alone, as from the stream. It is `undefined` for an unknown time before the latest:
   * either the stream lags behind a snapshot or the clock was set back, and only a new snapshot can tell which.
   */
  markOf(stamp: Stamp): number | undefined {
    return this.known(stamp) ?? (stamp.time >= (this.#latest?.time ?? 0) ? this.#append(stamp) : undefined)
  }

  /** The mark of a stamp that is known to be no later than the latest. */
  markOfPast(stamp: Stamp): number {
    return this.known(stamp) ?? (this.#latest ? markBefore(this.#latest, stamp.time) : stamp.time)
  }

  /**
   * The marks of a snapshot's stamps, which are in order and hold the latest start at most. `isCurrent` says that the
   * server named that start after `latest` was learned. If it is unknown, it is then news, whatever its time.
   */
  marksOf(stamps: ReadonlyArray<Stamp>, isCurrent: boolean): ReadonlyMap<Stamp, number> {
    const start = stamps.findLastIndex(({ kind }) => kind === "start")
    const firstNew = start < 0 ? stamps.length - 1 : start
    const marks = new Map<Stamp, number>()
    let next: Marked | undefined
    for (const stamp of stamps.slice(firstNew)) {
      const isNews = isCurrent && (stamp.kind === "start" || this.#latest?.kind === "start")
      const mark = this.markOf(stamp) ?? (isNews ? this.#append(stamp) : this.markOfPast(stamp))
      marks.set(stamp, mark)
      next ??= { ...stamp, mark }
    }
    for (const stamp of stamps.slice(0, firstNew).toReversed()) {
      next = { ...stamp, mark: this.known(stamp) ?? markBefore(next!, stamp.time) }
      marks.set(stamp, next.mark)
      if (this.#marks.size < mostRemembered) this.#marks.set(keyOf(stamp), next.mark)
    }
    return marks
  }

  #append(stamp: Stamp): number {
    const latest = this.#latest
    if (latest && stamp.time + this.#offset.millis < latest.mark) this.#offset.millis = latest.mark - stamp.time + room
    const mark = stamp.time + this.#offset.millis
    this.#latest = { ...stamp, mark }
    this.#marks.set(keyOf(stamp), mark)
    if (this.#marks.size > mostRemembered) {
      this.#marks = new Map([...this.#marks].toSorted(([, a], [, b]) => b - a).slice(0, mostRemembered / 2))
    }
    return mark
  }
}
