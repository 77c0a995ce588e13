/** Every deadline and size limit, with its default. Provide `layer` beneath the other layers to change some. */
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Formatter from "effect/Formatter"
import * as Layer from "effect/Layer"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Record from "effect/Record"
import { mustBeUsed } from "./internal/wiring.ts"

export { within } from "./internal/calls.ts"

/** The deadlines and size limits. */
export interface Settings {
  /** The longest time from a stop until its turn is answered, whatever the backend does. */
  readonly stopDeadline: Duration.Input
  /**
   * How long to wait while the backend's executors are told of a stop. After this time the cycle is interrupted anyway.
   */
  readonly announceDeadline: Duration.Input
  /** How long a session's next command waits for the interrupt hooks of an earlier stop. */
  readonly hookGrace: Duration.Input
  /**
   * The deadline of a backend call that should return at once. The first call may have to wait for a directory to load.
   */
  readonly callDeadline: Duration.Input
  /** The deadline of each call of a rollback: the stage, the commit and the clear. */
  readonly cutDeadline: Duration.Input
  /** How long the event stream may be down before open turns fail. */
  readonly outageDeadline: Duration.Input
  /**
   * How many updates are held whole for a consumer that is not reading. Later ones are read back from the backend. This and
   * `bufferedBytes` also bound the events that are held while a snapshot of the session is being read.
   */
  readonly bufferedEvents: number
  /** Bytes of output held for a consumer that is not reading. What comes after them is read back from the backend. */
  readonly bufferedBytes: number
  /** How many prompts, and how many steers, may wait in one session. */
  readonly queueLength: number
  /**
   * How many characters a session's unanswered messages may have together. This limit never refuses a message that is
   * alone.
   */
  readonly queueSize: number
  /** How many sessions may be open at once. */
  readonly sessions: number
  /** How many children of `Turns.delegate` one session may have at work at once. */
  readonly children: number
  /** How deep `Turns.delegate` may nest. With 1, a child cannot delegate. */
  readonly childDepth: number
  /** How many characters one message may have, with attachments counted as they are encoded. */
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
  bufferedBytes: 16 * 1024 * 1024,
  queueLength: 100,
  queueSize: 64 * 1024 * 1024,
  sessions: 2000,
  children: 16,
  childDepth: 3,
  promptSize: 24 * 1024 * 1024,
}

/** The settings in force. */
export const Limits = Context.Reference<Settings>("acp-lifetime/Limits", { defaultValue: () => defaults })

const valid = (name: string, value: Duration.Input): boolean =>
  name.endsWith("Deadline") || name.endsWith("Grace")
    ? Option.exists(Duration.fromInput(value), Duration.isPositive)
    : Predicate.isNumber(value) && value >= 1

/** Some of the settings. */
export type Changes = { readonly [K in keyof Settings]?: Settings[K] | undefined }

/** For the settings of each `layer`, the settings that it found beneath itself. */
const bases = new WeakMap<Settings, Settings>()

const isBuiltOn = (settings: Settings | undefined, base: Settings): boolean =>
  settings !== undefined && (settings === base || isBuiltOn(bases.get(settings), base))

function changed(base: Settings, changes: Changes): Settings {
  const given = Record.filter<string, Duration.Input | undefined, Duration.Input>(changes, Predicate.isNotUndefined)
  for (const [name, value] of Object.entries(given)) {
    if (!Object.hasOwn(defaults, name)) throw new Error(`There is no limit named ${name}.`)
    if (!valid(name, value)) throw new Error(`The limit ${name} must be positive, and is ${Formatter.format(value)}.`)
  }
  const settings = { ...base, ...given }
  bases.set(settings, base)
  return settings
}

/**
 * Changes some settings. Each other setting keeps the value that a `Limits.layer` beneath this one has given it, or else
 * its default. A value that is not positive is a defect.
 */
export const layer = (changes: Changes): Layer.Layer<never> =>
  mustBeUsed(
    "Limits.layer",
    Layer.effect(
      Limits,
      Effect.map(Limits, (base) => changed(base, changes)),
    ),
    (beneathSessions, built) => isBuiltOn(Context.get(beneathSessions, Limits), Context.get(built, Limits)),
  )
