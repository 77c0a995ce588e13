/** Every later release must read these records of the journal, so never change their fixtures. */
import { readFileSync } from "node:fs"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { newSession, startHost } from "./process.ts"

const scripted = Effect.provide(ScriptedBackend.layer())

/** Starts a host on a fixture, in which each key of `ids` stands for a session's id. */
const hostOn = (fixture: string, ids: Readonly<Record<string, string>>) => {
  const text = readFileSync(new URL(`fixtures/${fixture}.json`, import.meta.url), "utf8")
  const records: object = JSON.parse(text.replaceAll(/[A-Z]{5,}/g, (name) => ids[name] ?? name))
  return startHost({ disk: new Map(Object.entries(records).map(([key, record]) => [key, JSON.stringify(record)])) })
}

it.effect("the record `delegation` of version 1 gives a child its parent, its title and its outcome", () =>
  Effect.gen(function* () {
    const [PARENT, CHILD] = [yield* newSession, yield* newSession]
    const host = yield* hostOn("delegation-version-1", { PARENT, CHILD })
    expect(yield* host.sessions.parentOf(CHILD)).toBe(PARENT)
    const loaded = yield* host.attach(PARENT, { history: true })
    expect(loaded.all("ChildStarted")).toMatchObject([{ childId: CHILD, title: "Café" }])
    expect(loaded.all("CycleEnded")).toMatchObject([{ sessionId: CHILD, outcome: { failure: { code: "quota" } } }])
  }).pipe(scripted),
)

it.effect("a stored request of version 1 runs as the round that it is", () =>
  Effect.gen(function* () {
    const SESSION = yield* newSession
    const session = yield* (yield* hostOn("round-version-1", { SESSION })).attach(SESSION)
    yield* session.seen("TurnEnded")
    expect(session.all("Prompted")).toMatchObject([{ content: [{ text: "tick" }], round: { of: "loop", number: 3 } }])
  }).pipe(scripted),
)
