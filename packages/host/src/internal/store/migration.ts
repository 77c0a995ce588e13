/**
 * Moves what an earlier release stored under keys into the files of a store. A migration can be interrupted at any point
 * and run again, also by two processes at once. Nothing is removed before its copy is on the disk.
 */
import { Buffer } from "node:buffer"
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { at, type Fields, fieldsOf, listOf, numberAt, stringAt } from "@acp-lifetime/shared/json"
import { Groups } from "@acp-lifetime/shared/groups"
import { Claims } from "./claims.ts"
import { digestOf, flushDirectory, ifPresent, makeDirectory, writeWhole } from "./files.ts"
import { HistoryFiles, textOf } from "./historyFiles.ts"
import { JournalFiles } from "./journalFiles.ts"
import { headingOf } from "./logFile.ts"
import type { OldDirectory } from "./oldDirectory.ts"

const migrationName = "the upgrade of the stored sessions"

/** How many sessions are moved at once. Each waits for the disk a few times. */
const concurrency = 16
const waitForRivalMillis = 30_000

/** Gives `undefined` for a text that is no JSON. */
function parse(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? "")
  } catch {
    return undefined
  }
}

/** Runs `move` for each item, and gives the errors. A failure concerns one session, and does not stop the others. */
async function moveEach<A>(items: Iterable<A>, move: (item: A) => Promise<void>): Promise<Array<unknown>> {
  const errors: Array<unknown> = []
  const rest = [...items].values()
  const work = async (): Promise<void> => {
    for (const item of rest) await move(item).catch((error) => errors.push(error))
  }
  await Promise.all(Array.from({ length: concurrency }, work))
  return errors
}

/**
 * Runs `move` as the session's owner. It waits for another migration, so that the session is whole when this one returns. A
 * session that is at work is left for a later migration.
 */
async function asOwner(claims: Claims, sessionId: string, move: () => Promise<void>): Promise<void> {
  const deadline = performance.now() + waitForRivalMillis
  for (let rival = claims.take(sessionId); rival; rival = claims.take(sessionId)) {
    if (rival.name !== migrationName) return
    if (performance.now() > deadline) throw new Error(`Process ${rival.pid} has not finished its upgrade of the store.`)
    await setTimeout(5 + Math.random() * 20)
  }
  await move().finally(() => claims.release(sessionId))
}

const requestName = (turn: Fields): string => `request-${String(turn.requestNumber)}`
const unfinishedIn = (turns: Fields): ReadonlyArray<Fields> => [
  ...(turns.running ? [fieldsOf(turns.running)] : []),
  ...listOf(turns.queue),
]

/**
 * Two hosts may each have had the session open. This gives the records that add the turns of one to those of the other,
 * with the requests under free numbers. Turns that are there already are not added again.
 */
function mergeTurns(present: Fields, old: ReadonlyMap<string, unknown>): ReadonlyArray<readonly [string, unknown]> {
  const turns = fieldsOf(old.get("turns"))
  const known = new Set([...unfinishedIn(present), ...listOf(present.ended)].map(({ turnId }) => turnId))
  const isNew = ({ turnId }: Fields): boolean => !known.has(turnId)
  const highest = Math.max(0, ...unfinishedIn(present).map((turn) => Number(turn.requestNumber)))
  const renumbered = (turn: Fields): Fields => ({ ...turn, requestNumber: highest + Number(turn.requestNumber) })
  const running = present.running ? [] : listOf([turns.running ?? []].flat()).filter(isNew)
  const queue = listOf(turns.queue).filter(isNew)
  const merged = {
    ...present,
    ...(running[0] && { running: renumbered(running[0]), stopIsUnconfirmed: turns.stopIsUnconfirmed }),
    queue: [...listOf(present.queue), ...queue.map(renumbered)],
    ended: [...listOf(turns.ended).filter(isNew), ...listOf(present.ended)],
  }
  const requests = [...running, ...queue].map(
    (turn) => [requestName(renumbered(turn)), old.get(requestName(turn))] as const,
  )
  return [...requests, ["turns", merged]]
}

/** Reads one record of a journal. A damaged record is given as text, so that a damaged budget still blocks its session. */
export function readRecord(old: OldDirectory, sessionId: string, name: string): unknown {
  const text = old.read(`acp-lifetime.journal.${name}.${sessionId}`)
  return parse(text) ?? text
}

/**
 * Moves a journal, whose host must not be running. With `agent`, a session that names no agent is given that one. If the
 * store has another record of the same name, that record stays, and the old file is kept with the suffix `.kept`.
 */
export async function migrateJournal(
  old: OldDirectory,
  storeDirectory: string,
  agent?: string,
): Promise<Array<unknown>> {
  const journals = new JournalFiles(storeDirectory)
  const claims = new Claims(storeDirectory, migrationName)
  const sessionIds = new Set<string>()
  const keys = new Groups<string, { readonly key: string; readonly name: string }>()
  for (const key of old.keys()) {
    const [, name, sessionId] = /^acp-lifetime\.journal\.([^.]+)\.(.*)$/s.exec(key) ?? []
    if (name === undefined || sessionId === undefined) continue
    sessionIds.add(sessionId)
    keys.add(sessionId, { key, name })
  }

  const move = async (sessionId: string): Promise<void> => {
    const entries = keys.get(sessionId)
    const records = new Map<string, unknown>()
    const kept = new Set<string>()
    for (const { key, name } of entries) {
      const record = readRecord(old, sessionId, name)
      if (record === undefined) continue
      records.set(name, record)
      if (record === old.read(key)) kept.add(name)
    }
    if (records.size === 0) return
    const presentTurns = journals.read(sessionId, "turns")
    const canMerge = at(presentTurns, "version") === 1 && at(records.get("turns"), "version") === 1
    const writes: Array<readonly [string, unknown]> = []
    if (agent !== undefined && journals.read(sessionId, "agent") === undefined) {
      writes.push(["agent", { version: 1, agent, idInAgent: sessionId }])
    }
    for (const [name, record] of records) {
      const isOfTurns = name === "turns" || name.startsWith("request-")
      const present = isOfTurns ? presentTurns : journals.read(sessionId, name)
      if (present === undefined) writes.push([name, record])
      else if (isOfTurns ? !canMerge : JSON.stringify(present) !== JSON.stringify(record)) kept.add(name)
    }
    if (canMerge) writes.push(...mergeTurns(fieldsOf(presentTurns), records))
    // The turns come last, because they name the requests. A run that was interrupted may have left writes unflushed.
    const ordered = writes.toSorted(([a], [b]) => Number(a === "turns") - Number(b === "turns"))
    for (const [name, record] of ordered) await journals.write(sessionId, name, record, { flush: false })
    await journals.compact(sessionId)
    for (const { key, name } of entries) (kept.has(name) ? old.setAside : old.remove)(key)
    await flushDirectory(old.path)
  }

  return moveEach(sessionIds, (sessionId) => asOwner(claims, sessionId, () => move(sessionId)))
}

/** How many records of an old log count. A process that was killed while it wrote the head has left that empty. */
function lengthOf(old: OldDirectory, log: string): number {
  const counted = numberAt(parse(old.read(`${log}.head`)), "data", "length")
  if (counted !== undefined) return counted
  let length = 0
  while (old.read(`${log}.${length}`) !== undefined) length++
  return length
}

/** An old log as the text of a history. */
interface Converted {
  readonly sessionId: string | undefined
  readonly lines: string
  readonly isDamaged: boolean
}

/** A damaged record gives a line that is damaged too, so that opening the session says so. */
function convert(old: OldDirectory, log: string, length: number): Converted {
  let sessionId: string | undefined
  let isDamaged = false
  const lines = Array.from({ length }, (_, index) => {
    const key = `${log}.${index}`
    const record = parse(old.read(key))
    const { session, ...change } = fieldsOf(at(record, "data"))
    if (at(record, "version") !== 1 || !session) {
      isDamaged = true
      return textOf({ body: JSON.stringify({ damagedRecord: key, in: old.path }) })
    }
    sessionId ??= stringAt(session, "id")
    return textOf({ body: JSON.stringify(change), summary: JSON.stringify(session) })
  })
  return { sessionId, lines: lines.join(""), isDamaged }
}

/**
 * Copies the histories. Their old files stay, because a process of the earlier release may still append to them. A later
 * migration copies what it has added, unless the session has gone on in the store meanwhile. A note in `copied/` says how
 * far each log has been read. The old files of a session are removed once its whole copy has been deleted.
 */
export async function migrateHistories(old: OldDirectory, storeDirectory: string): Promise<Array<unknown>> {
  const histories = new HistoryFiles(storeDirectory)
  const claims = new Claims(storeDirectory, migrationName)
  const notes = join(storeDirectory, "copied")
  const logs = old.keys().flatMap((key) => /^(acp-lifetime\.(?!sessions\.|journal\.).+)\.head$/s.exec(key)?.[1] ?? [])

  /** Gives whether the history now has all the lines. */
  const copy = async (sessionId: string, lines: string): Promise<boolean> => {
    const path = histories.pathOf(sessionId)
    const whole = Buffer.from(headingOf(sessionId) + lines)
    const present = ifPresent(() => readFileSync(path)) ?? Buffer.alloc(0)
    const shared = Math.min(present.length, whole.length)
    if (!present.subarray(0, shared).equals(whole.subarray(0, shared))) return false
    if (present.length < whole.length) await writeWhole(path, whole, storeDirectory)
    return true
  }

  return moveEach(logs, async (log) => {
    const length = lengthOf(old, log)
    const notePath = join(notes, `${digestOf(log)}.json`)
    const note = parse(ifPresent(() => readFileSync(notePath, "utf8")))
    const copiedId = numberAt(note, "length") === length ? stringAt(note, "sessionId") : undefined
    if (copiedId !== undefined && histories.sizeOf(copiedId) > 0) return
    // A history that is gone although its mark is there has been moved away by hand, and is copied again.
    if (copiedId !== undefined && at(note, "isWhole") && !existsSync(histories.copyMarkOf(copiedId))) {
      // The head goes last, so that a removal that is interrupted is found again.
      for (let index = 0; index <= length; index++) old.remove(`${log}.${index}`)
      old.remove(`${log}.head`)
      return rmSync(notePath, { force: true })
    }
    const { sessionId, lines, isDamaged } = convert(old, log, length)
    if (sessionId === undefined) return
    await asOwner(claims, sessionId, async () => {
      const isWhole = await copy(sessionId, lines)
      makeDirectory(notes)
      writeFileSync(histories.copyMarkOf(sessionId), "", { mode: 0o600 })
      // A damaged log is read again each time, in case it has been restored.
      if (!isDamaged)
        writeFileSync(notePath, JSON.stringify({ version: 1, sessionId, length, isWhole }), { mode: 0o600 })
    })
  })
}
