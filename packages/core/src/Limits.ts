/** Every deadline and size limit, with its default. Provide `layer` beneath the other layers to change some. */
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Layer from "effect/Layer"

export interface Settings {
  /** From a stop until its turn is answered, whatever the backend does. */
  readonly stopDeadline: Duration.Input
  /** For telling the backend's executors of a stop, before the cycle is interrupted regardless. */
  readonly announceDeadline: Duration.Input
  /** How long a session's next command waits for the interrupt hooks of an earlier stop. */
  readonly hookGrace: Duration.Input
  /** For a backend call that should return at once. Loading a directory can hold up the first. */
  readonly callDeadline: Duration.Input
  /** For each of the stage, commit and clear of a rollback. */
  readonly cutDeadline: Duration.Input
  /** How long the event stream may be down before open turns fail. */
  readonly outageDeadline: Duration.Input
  /** Events held for a consumer that is not reading. Past this it catches up from a snapshot instead. */
  readonly bufferedEvents: number
  /** Messages waiting in one session, counted for prompts and for steers. */
  readonly queueLength: number
  /** Sessions open at once. */
  readonly sessions: number
  /** Characters in one message, with attachments counted as they are encoded. */
  readonly promptSize: number
}

const defaults: Settings = {
  stopDeadline: "5 seconds",
  announceDeadline: "2 seconds",
  hookGrace: "1 second",
  callDeadline: "60 seconds",
  cutDeadline: "30 seconds",
  outageDeadline: "10 seconds",
  bufferedEvents: 4096,
  queueLength: 100,
  sessions: 2000,
  promptSize: 24 * 1024 * 1024,
}

export const Limits = Context.Reference<Settings>("acp-lifetime/Limits", { defaultValue: () => defaults })

export const layer = (settings: Partial<Settings>): Layer.Layer<never> =>
  Layer.succeed(Limits, { ...defaults, ...settings })
