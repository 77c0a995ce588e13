/** What the checks share: a subscription, and sessions whose events they can wait for. */
import assert from "node:assert/strict"
import { Backend, Content, type SessionEvent } from "@acp-lifetime/core"
import type * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import type { Ability, Driver, Reply, Script } from "./types.ts"
import { makeJournal } from "../scripted/journal.ts"

type Event = SessionEvent.SessionEvent
type Tag = Event["_tag"]
type Call<A = void> = Effect.Effect<A, Backend.BackendError>

export interface Subject {
  readonly id: string
  readonly info: Backend.SessionInfo
  /** Admits `text` under the message id and turn id `text`, and returns the input id. */
  readonly send: (text: string) => Call<string>
  /** `send`, then `rest`. */
  readonly turn: (text: string) => Call<string>
  /** Waits for the barrier, and then until the stream has caught up with it. */
  readonly rest: Call
  readonly seen: <T extends Tag>(tag: T, count?: number) => Effect.Effect<SessionEvent.Of<T>>
  /** The events so far. */
  readonly live: Effect.Effect<ReadonlyArray<Event>>
  readonly snapshot: (after?: number) => Call<Backend.Snapshot>
}

export interface Probe {
  readonly backend: Backend.Backend["Service"]
  readonly driver: Driver
  readonly start: (...replies: ReadonlyArray<Reply>) => Call<Subject & Script>
  readonly follow: (info: Backend.SessionInfo, marker: string) => Subject
}

export interface Check {
  readonly name: string
  readonly needs: Ability | undefined
  readonly run: (probe: Probe) => Effect.Effect<void, unknown, Scope.Scope>
}

export const check = (
  name: string,
  body: (probe: Probe) => Generator<Effect.Effect<unknown, unknown, Scope.Scope>, void, never>,
  needs?: Ability,
): Check => ({ name, needs, run: Effect.fnUntraced(body) })

export const say = (text: string, hold?: Effect.Effect<void>): Reply => ({ _tag: "Text", text, hold })

export const only = <T extends Tag>(
  events: ReadonlyArray<Event>,
  ...tags: ReadonlyArray<T>
): Array<SessionEvent.Of<T>> =>
  events.filter((event): event is SessionEvent.Of<T> => tags.some((tag) => tag === event._tag))

/** The inputs, cycles and finished texts among these events, one word or two for each. */
export const outline = (events: ReadonlyArray<Event>): ReadonlyArray<string> =>
  events.flatMap((event) => {
    if (event._tag === "CycleStarted") return ["start"]
    if (event._tag === "CycleEnded") return [event.outcome._tag]
    if (event._tag === "InputAdmitted") return event.origin === "user" ? [`admitted ${event.turnId}`] : []
    if (event._tag === "InputDelivered") return ["delivered"]
    if (event._tag === "InputWithdrawn") return ["withdrawn"]
    return event._tag === "TextEnded" ? [`said ${event.text}`] : []
  })

export const refusal = <A>(call: Call<A>): Effect.Effect<string> =>
  Effect.match(call, { onFailure: (error) => error.reason, onSuccess: () => "no refusal" })

export const service = <I, S>(key: Context.Key<I, S>): Effect.Effect<S> =>
  Effect.map(Effect.serviceOption(key), (found) => {
    assert.ok(Option.isSome(found), `The layer does not provide ${key.key}.`)
    return found.value
  })

export const makeProbe = Effect.fnUntraced(function* (
  driver: Driver,
): Effect.fn.Return<Probe, Backend.BackendError, Backend.Backend | Scope.Scope> {
  const backend = yield* Backend.Backend
  const journal = makeJournal<Event>()
  const stream = yield* backend.connect
  yield* Stream.runForEach(stream, (event) =>
    Effect.sync(() => event._tag !== "CatalogChanged" && journal.add(event)),
  ).pipe(Effect.forkScoped)

  const follow: Probe["follow"] = (info, marker) => {
    const { id } = info
    const send: Subject["send"] = (text) => {
      const inputId = backend.inputId(id, text)
      const content = Content.from(`${text} ${marker}`.trim())
      return Effect.as(backend.admit({ sessionId: id, inputId, turnId: text, content }), inputId)
    }
    const rest = Effect.gen(function* () {
      const mark = yield* backend.barrier(id)
      let started = false
      yield* journal.wait((event): event is Event => {
        if (event.sessionId !== id) return false
        started ||= event._tag === "CycleStarted" && event.at >= mark
        return started && event._tag === "CycleEnded"
      })
    })
    return {
      id,
      info,
      send,
      rest,
      turn: (text) => Effect.tap(send(text), rest),
      seen: (tag, count) =>
        journal.wait(
          (event): event is SessionEvent.Of<typeof tag> => event.sessionId === id && event._tag === tag,
          count,
        ),
      live: Effect.map(journal.all, (events) => events.filter((event) => event.sessionId === id)),
      snapshot: (after = 0) => backend.snapshot(id, { after }),
    }
  }

  return {
    backend,
    driver,
    follow,
    start: Effect.fnUntraced(function* (...replies) {
      const script = yield* driver.script(replies)
      return { ...script, ...follow(yield* backend.create({ directory: driver.directory }), script.marker) }
    }),
  }
})
