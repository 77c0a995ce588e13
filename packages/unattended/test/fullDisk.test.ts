/** Work that the user has ended stays ended, although the journal could not be written at the time. */
import { ScriptedBackend } from "@acp-lifetime/testing"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { KeyValueStore } from "effect/persistence"
import { scenario, settle, start } from "./support.ts"

/** A `full` disk can still remove a file, and a `read-only` one cannot. A killed host's writes are `lost`. */
type Disk = "working" | "full" | "read-only" | "lost"
type Host = Effect.Success<ReturnType<typeof start>>

const startOnDisk = Effect.gen(function* () {
  const store = yield* KeyValueStore.KeyValueStore
  const error = Effect.fail(new KeyValueStore.KeyValueStoreError({ method: "set", message: "No space is left." }))
  const disk: { is: Disk } = { is: "working" }
  const change = (write: Effect.Effect<void, KeyValueStore.KeyValueStoreError>, worksWhenFull: boolean) =>
    Effect.suspend(() => {
      if (disk.is === "lost") return Effect.void
      return disk.is === "working" || (disk.is === "full" && worksWhenFull) ? write : error
    })
  const host = yield* Effect.provideService(start(), KeyValueStore.KeyValueStore, {
    ...store,
    set: (key, value) => change(store.set(key, value), false),
    remove: (key) => change(store.remove(key), true),
  })
  return { host, disk }
})

const work = {
  "a queued prompt": (host: Host) => Effect.andThen(host.busy(), host.client.submit(host.id, "queued")),
  "a loop": (host: Host) => host.type("/loop 1m again"),
  "a goal": (host: Host) => host.busy("working", "/goal ship it"),
}

for (const [name, begin] of Object.entries(work)) {
  const cancelWhile = Effect.fnUntraced(function* (is: Disk) {
    const { host, disk } = yield* startOnDisk
    yield* Effect.andThen(begin(host), settle)
    disk.is = is
    yield* Effect.andThen(host.client.cancel(host.id), settle)
    return { host, disk, ran: yield* host.inputs }
  })

  const expectNoMore = Effect.fnUntraced(function* (host: Host, ran: ReadonlyArray<string>) {
    yield* Effect.andThen(settle, host.pass("1 minute", 2))
    expect(yield* host.inputs).toEqual(ran)
    expect(yield* host.type("hello")).toBe("ok")
  })

  scenario(`${name} that was cancelled on a full disk does not run after the host is killed`, function* () {
    const { host, disk, ran } = yield* cancelWhile("full")
    disk.is = "lost"
    yield* host.quit
    yield* expectNoMore(yield* start({ id: host.id }), ran)
  })

  scenario(`${name} that was cancelled on a read-only disk does not run when the session is reopened`, function* () {
    const { host, disk, ran } = yield* cancelWhile("read-only")
    yield* Effect.andThen(host.client.request("session/close", { sessionId: host.id }), settle)
    disk.is = "working"
    yield* host.client.loadSession(host.id)
    yield* expectNoMore(host, ran)
  })

  scenario(`the cancelling of ${name} is stored by itself once the disk works again`, function* () {
    const { host, disk, ran } = yield* cancelWhile("read-only")
    yield* host.pass("1 second", 3)
    disk.is = "working"
    yield* host.pass("1 second")
    disk.is = "lost"
    yield* host.quit
    yield* expectNoMore(yield* start({ id: host.id }), ran)
  })
}

scenario("a goal that was paused on a full disk is still there once the disk has room", function* () {
  const { host, disk } = yield* startOnDisk
  yield* work["a goal"](host)
  disk.is = "full"
  yield* Effect.andThen(host.client.cancel(host.id), settle)
  disk.is = "working"
  yield* host.quit
  expect(yield* (yield* start({ id: host.id })).type("/status")).toMatch(/Goal:.*(paused.*ship it|ship it.*paused)/is)
})

for (const ending of ["finished", "was cancelled"]) {
  scenario(`a resumable command that ${ending} on a full disk is not resumed after the host is killed`, function* () {
    const { host, disk } = yield* startOnDisk
    // With an outcome to keep, the journal cannot store the end by removing its whole record.
    yield* Effect.all([host.busy(), host.client.cancel(host.id), settle])
    const held = ScriptedBackend.gate()
    let runs = 0
    const command = { name: "job", resumable: true, execute: () => Effect.suspend(() => (runs++, held.wait)) }
    yield* host.commands.register(command)
    yield* Effect.all([host.client.submit(host.id, "/job"), held.reached, settle])
    disk.is = "full"
    yield* Effect.andThen(ending === "finished" ? held.open : host.client.cancel(host.id), settle)
    disk.is = "lost"
    yield* host.quit

    const next = yield* start()
    yield* next.commands.register(command)
    yield* Effect.andThen(next.client.loadSession(host.id), settle)
    expect(runs).toBe(1)
  })
}
