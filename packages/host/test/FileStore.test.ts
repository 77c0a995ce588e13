import { spawn } from "node:child_process"
import { once } from "node:events"
import { mkdtempSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { FileStore } from "@acp-lifetime/host"
import { Effect } from "effect"
import { KeyValueStore } from "effect/persistence"
import { expect, it, onTestFinished } from "vitest"

const run = Effect.runPromise
const open = (directory: string) => run(Effect.provide(KeyValueStore.KeyValueStore, FileStore.layer(directory)))

function scratch() {
  const root = mkdtempSync(join(tmpdir(), "acp-lifetime-store-"))
  onTestFinished(() => rmSync(root, { recursive: true }))
  return join(root, "é journal")
}

it("keeps each key apart, inside its directory, for the user alone", async () => {
  const directory = scratch()
  const keys = [
    "a",
    "A",
    "..",
    "../up",
    "a/b",
    "é😀",
    "%41",
    "",
    "1.draft",
    "\ud800",
    "\ud801",
    "x".repeat(251),
    "é".repeat(999),
  ]
  const store = await open(directory)
  for (const key of keys) await run(store.set(key, JSON.stringify(key)))

  const reopened = await open(directory)
  for (const key of keys) expect(await run(reopened.get(key))).toBe(JSON.stringify(key))
  expect((await run(reopened.keys)).toSorted()).toEqual(keys.toSorted())
  const names = readdirSync(directory)
  expect(new Set(names.map((name) => name.toLowerCase())).size).toBe(names.length)
  expect(statSync(directory).mode & 0o777).toBe(0o700)
  expect(names.map((name) => statSync(join(directory, name)).mode & 0o777)).toEqual(names.map(() => 0o600))

  await run(Effect.all([reopened.remove("a"), reopened.remove("absent")]))
  expect(await run(Effect.all([reopened.get("a"), reopened.size]))).toEqual([undefined, keys.length - 1])
  await run(reopened.clear)
  expect(readdirSync(directory)).toEqual([])
})

it("reads the file names of the first release", async () => {
  const directory = scratch()
  await run((await open(directory)).set("other", ""))
  writeFileSync(join(directory, "acp-lifetime%2ejournal%2eturns%2eses_1%41.json"), "{}")
  expect(await run((await open(directory)).get("acp-lifetime.journal.turns.ses_1A"))).toBe("{}")
})

it("names the cause when it cannot write, and keeps what it had", async () => {
  const directory = scratch()
  const store = await open(directory)
  await run(store.set("key", "old"))
  renameSync(directory, `${directory}.away`)
  writeFileSync(directory, "")
  expect((await run(Effect.flip(store.set("key", "new")))).message).toMatch(/EEXIST.*é journal/)
  expect((await run(Effect.flip(store.get("key")))).message).toMatch(/ENOTDIR/)
  rmSync(directory)
  renameSync(`${directory}.away`, directory)
  expect(await run(store.get("key"))).toBe("old")
})

it("never shows half a value, to a reader or after its writer is killed", async () => {
  const directory = scratch()
  const size = 4_000_000
  const script = `
    import * as Effect from "effect/Effect"
    import { KeyValueStore } from "effect/persistence/KeyValueStore"
    import { layer } from "../src/FileStore.ts"
    const store = await Effect.runPromise(Effect.provide(KeyValueStore, layer(process.argv[1])))
    for (let count = 0; ; count++) {
      await Effect.runPromise(store.set("key", String(count % 10).repeat(${size})))
      console.log(count)
    }`
  const reader = await open(directory)
  const writer = spawn(process.execPath, ["--input-type=module", "-e", script, directory], { cwd: import.meta.dirname })
  onTestFinished(() => void writer.kill("SIGKILL"))
  await once(writer.stdout, "data")
  for (let read = 0; read < 30; read++) expect((await run(reader.get("key")))?.length).toBe(size)
  writer.kill("SIGKILL")
  await once(writer, "exit")
  expect((await run((await open(directory)).get("key")))?.length).toBe(size)
  expect(readdirSync(directory)).toEqual(["key.json"])
})
