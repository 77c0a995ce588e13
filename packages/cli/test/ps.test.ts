import { stripVTControlCharacters } from "node:util"
import type { Inbox } from "@acp-lifetime/host"
import stringWidth from "string-width"
import { expect, it, onTestFinished, vi } from "vitest"
import { fittedTable, type Screen, wholeTable } from "../src/ps/table.ts"
import { measureFor, shorten } from "../src/ps/width.ts"

const minute = 60_000
const now = 1000 * minute
const base = {
  directory: "/home/me/shop",
  agent: "opencode",
  state: "idle",
  waitingFor: [],
  queue: [],
  clients: 0,
} as const
const entries: ReadonlyArray<Inbox.Entry> = [
  {
    ...base,
    sessionId: "ses_4f1c9a7e2ffeAbc",
    title: "Fix the build",
    state: "waiting",
    waitingFor: ["permission: shell make"],
    queue: ["Then test"],
    updatedAt: now - 5 * minute,
    cost: 0.42,
  },
  {
    ...base,
    sessionId: "ses_4f1c9a7e31feAbc",
    title: "Check CI",
    state: "scheduled",
    directory: "/home/meg/blog",
    agent: "codex-acp",
    updatedAt: now - 20_000,
    nextRoundAt: now + 9 * minute,
    tokens: 12_300,
  },
  {
    ...base,
    sessionId: "ses_4e00b1d2affeAbc",
    title: "Migrate the orders",
    outcome: "budget",
    reason: "The session's budget is used up.",
    updatedAt: now - 180 * minute,
    cost: 2,
  },
]
const screen: Screen = { columns: 80, rows: 24, hasColour: false, home: "/home/me" }
const hostile = "\u001b]0;title\u0007\u009b2J\r\n\u202Eevil\u2066"

it("fits 80 columns, with ids that are just long enough and each detail under its session", async () => {
  expect(`\n${await fittedTable(entries, now, screen)}`).toMatchInlineSnapshot(`
    "
    SESSION        STATE      AGE  COST        AGENT     DIRECTORY  TITLE
    ses_4f1c9a7e2  waiting    5m   $0.42       opencode  ~/shop     Fix the build
      └ permission: shell make; 1 queued
    ses_4f1c9a7e3  scheduled  20s  12k tokens  codex-a…  …meg/blog  Check CI
      └ next in 9m
    ses_4e00b1d2a  budget     3h   $2.00       opencode  ~/shop     Migrate the ord…
      └ The session's budget is used up."
  `)
})

it("joins a reason and the queue's length without a full stop between them", async () => {
  const paused: Inbox.Entry = { ...base, sessionId: "ses_1", state: "paused", reason: "No quota.", queue: ["Test"] }
  expect(await wholeTable([paused], now)).toContain("No quota; 1 queued")
})

it("gives a pipe all of the text, with one line for each session", async () => {
  expect(`\n${await wholeTable(entries, now)}`).toMatchInlineSnapshot(`
    "
    SESSION              STATE      AGE  NEXT   COST        AGENT      DIRECTORY       TITLE               DETAIL
    ses_4f1c9a7e2ffeAbc  waiting    5m   -      $0.42       opencode   /home/me/shop   Fix the build       permission: shell make; 1 queued
    ses_4f1c9a7e31feAbc  scheduled  20s  in 9m  12k tokens  codex-acp  /home/meg/blog  Check CI            -
    ses_4e00b1d2affeAbc  budget     3h   -      $2.00       opencode   /home/me/shop   Migrate the orders  The session's budget is used up."
  `)
})

it("fits every width with wide characters, and colour changes nothing else", async () => {
  const wide = entries.map((entry) => ({
    ...entry,
    title: "修复构建 👩‍👩‍👧 e\u0301".repeat(9),
    directory: `/home/me/${"项目/".repeat(12)}店`,
  }))
  for (let columns = 8; columns <= 260; columns += 7) {
    const plain = await fittedTable(wide, now, { ...screen, columns })
    expect(Math.max(...plain.split("\n").map((line) => stringWidth(line)))).toBeLessThanOrEqual(columns)
    const coloured = await fittedTable(wide, now, { ...screen, columns, hasColour: true })
    expect([coloured === plain, stripVTControlCharacters(coloured)]).toEqual([false, plain])
  }
})

it("measures every printable character as string-width does", async () => {
  const measure = await measureFor(["नमस्ते"])
  const characters = Array.from({ length: 0x20000 }, (_, code) => String.fromCodePoint(code)).filter(
    (each) => !/\p{C}/u.test(each),
  )
  expect(characters.filter((character) => measure(character) !== stringWidth(character))).toEqual([])
})

it("measures and shortens emoji without string-width", async () => {
  const texts = ["Fix ✅ → 🚀", "⚠️ 5 €", "👍🏽👍", "👩‍👩‍👧 🏳️‍🌈", "🇩🇪🇯🇵"]
  vi.doMock("string-width", () => Promise.reject(new Error("string-width was loaded.")))
  onTestFinished(() => vi.doUnmock("string-width"))
  await expect(measureFor(["नमस्ते"])).rejects.toThrow()
  const measure = await measureFor(texts)
  expect(texts.map(measure)).toEqual(texts.map((text) => stringWidth(text)))
  expect(shorten("👩‍👩‍👧👍🏽🇩🇪", 5, measure)).toBe("👩‍👩‍👧👍🏽…")
})

it("prints no control or bidi character of a model's", async () => {
  const entry = {
    ...base,
    sessionId: hostile,
    title: hostile,
    directory: hostile,
    agent: hostile,
    reason: hostile,
    waitingFor: [hostile],
  }
  for (const text of [await wholeTable([entry], now), await fittedTable([entry], now, screen)]) {
    expect(text).toContain("evil")
    expect(text.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u)
  }
})

it("keeps those that wait on the screen, and counts the rest", async () => {
  const many = (entry: Inbox.Entry) =>
    Array.from({ length: 40 }, (_, index) => ({ ...entry, sessionId: `${entry.state}${index}` }))
  const lines = (await fittedTable([entries[0]!, ...many(entries[1]!)], now, screen)).split("\n")
  expect([lines.length, lines.at(-1)]).toEqual([22, expect.stringMatching(/^\d\d more: acp-lifetime ps/)])
  expect((await fittedTable(many(entries[0]!), now, screen)).match(/ waiting /g)).toHaveLength(40)
})
