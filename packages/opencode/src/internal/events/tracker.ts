/** Remembers the facts about a session that appear on the event stream, and that are costly or impossible to read later. */
import type { Backend } from "@acp-lifetime/core"
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"
import type * as Wire from "../transport/wire.ts"
import { LiveCommand } from "./liveCommand.ts"
import { NewSessions } from "./newSessions.ts"
import { Spending } from "./spending.ts"
import { type Offset, Timeline } from "./timeline.ts"

/** A session's latest cycle. Its times are those of the server's clock, and not marks. */
export interface Cycle {
  readonly started: number
  ended?: number
  /** When its latest step ended. A cycle that leaves no `idle` message ends at this time, live and in a snapshot. */
  stepEnded?: number
  declined?: boolean
  model?: Wire.ModelRef | undefined
}

interface Tracked {
  cycle?: Cycle | undefined
  readonly timeline: Timeline
  command: LiveCommand
  directory?: string
  isStaging?: boolean
  /** The times of the latest stored events that the stream has shown, oldest first. */
  shown?: Array<number>
}

/** A session's times are those of its last few events: the end of a step, then that of its cycle, perhaps a title. */
const timesKept = 6

const capacity = 2048

/** What is known of the sessions that were at work most recently. */
export class Tracker {
  readonly spending = new Spending()
  readonly newSessions = new NewSessions()
  /** The mode and model of the sessions that are new or that a gap left unchanged, until they change or the stream is lost again. */
  readonly selections = new Map<string, Pick<Wire.SessionData, "agent" | "model">>()
  /** The directories in which an MCP server has started or stopped. Only there can one be found dead. */
  readonly directoriesWithMcp = new Set<string>()
  readonly #sessions = new BoundedMap<string, Tracked>(capacity)
  readonly #offset: Offset = { millis: 0 }
  #lastShown: number | undefined

  /** The session's latest cycle, if the stream has shown its start. */
  get(sessionId: string): Cycle | undefined {
    return this.#sessions.get(sessionId)?.cycle
  }

  timeline(sessionId: string): Timeline {
    return this.#touch(sessionId).timeline
  }

  command(sessionId: string): LiveCommand {
    return this.#touch(sessionId).command
  }

  /** Notes the directory that the session is in now. */
  move(sessionId: string, directory: string): void {
    this.#touch(sessionId).directory = directory
  }

  /** The session with its present directory. A host's copy dates from when it opened the session, which may have moved. */
  located(session: Backend.SessionInfo): Backend.SessionInfo {
    return { ...session, directory: this.#sessions.get(session.id)?.directory ?? session.directory }
  }

  /** Notes whether the session's record names a rollback that is under way, and returns whether one has just ended. */
  staging(sessionId: string, isStaging: boolean): boolean {
    const tracked = this.#touch(sessionId)
    const hasEnded = tracked.isStaging === true && !isStaging
    tracked.isStaging = isStaging
    return hasEnded
  }

  /** Notes that the stream has shown a stored event of this session. */
  shown(sessionId: string, time: number): void {
    const times = (this.#touch(sessionId).shown ??= [])
    if (times.push(time) > timesKept) times.shift()
    this.#lastShown = time
  }

  /** Whether the stream has shown the session's events of this time. It may have broken off within its last millisecond. */
  hasShown(sessionId: string, time: number): boolean {
    return time !== this.#lastShown && (this.#sessions.get(sessionId)?.shown?.includes(time) ?? false)
  }

  start(sessionId: string, time: number): void {
    this.#touch(sessionId).cycle = { started: time }
  }

  /** Adds facts to the session's latest cycle. */
  note(sessionId: string, facts: Omit<Cycle, "started">): void {
    const cycle = this.get(sessionId)
    if (cycle !== undefined) Object.assign(cycle, facts)
  }

  forget(sessionId: string): void {
    this.spending.forget(sessionId)
    this.selections.delete(sessionId)
    this.#sessions.delete(sessionId)
  }

  /**
   * After a gap in the stream, a cycle's recorded start is still a lower bound, but its other facts may be out of date.
   */
  gap(): void {
    this.spending.clear()
    this.selections.clear()
    this.newSessions.clear()
    for (const tracked of this.#sessions.values()) {
      tracked.cycle &&= { started: tracked.cycle.started }
      tracked.command = new LiveCommand()
    }
  }

  #touch(sessionId: string): Tracked {
    const tracked = this.#sessions.get(sessionId) ?? {
      timeline: new Timeline(this.#offset),
      command: new LiveCommand(),
    }
    this.#sessions.set(sessionId, tracked)
    return tracked
  }
}
