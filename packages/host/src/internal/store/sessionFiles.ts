/** Puts the parts of the store together as `SessionFiles`. */
import { Buffer } from "node:buffer"
import { uptime } from "node:os"
import { type SessionFiles, StoreError } from "@acp-lifetime/core/SessionFiles"
import { makeKeyedLock } from "@acp-lifetime/shared/keyedLock"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import * as Effect from "effect/Effect"
import { Claims, type Owner } from "./claims.ts"
import { codeOf } from "./files.ts"
import { HistoryFiles } from "./historyFiles.ts"
import { JournalFiles } from "./journalFiles.ts"
import { SizeDiffers, Unreadable } from "./logFile.ts"
import { migrateHistories, migrateJournal } from "./migration.ts"
import { keyDirectory } from "./oldDirectory.ts"

/** The options of `FileStore.layer`. */
export interface Options {
  /** What other processes call this one when they find it at work on a session. The default is "another process". */
  readonly name?: string | undefined
  /** Runs before a session is opened. It gives the message for the user if an owner that this store cannot see has the session. */
  readonly otherOwner?: ((sessionId: string) => Effect.Effect<string | undefined>) | undefined
  /** Gives a record of the journal that this store does not have, if such an owner keeps it. */
  readonly otherRecord?: ((sessionId: string, name: string) => unknown) | undefined
}

type Call<A = void> = Effect.Effect<A, StoreError>

/** The record that every turn writes, and that is removed with its session. */
const turnsName = "turns"

/** The record that a process writes in the place of its turns, if it keeps those in memory. */
const visitName = "visit"

/** The record of a session's caps, which can change without a turn. Writing the same caps again is no change. */
const budgetName = "budget"

const causes: Readonly<Record<string, string>> = {
  ENOSPC: "The disk is full. ",
  EDQUOT: "The disk quota is used up. ",
  EROFS: "The disk is read-only. ",
}

const changed = (): StoreError =>
  new StoreError({
    reason: "changed",
    message: "Another process has changed this session since it was opened here. Close the session and open it again.",
  })

const isNameTaken = (cause: unknown): boolean =>
  codeOf(cause) === "EEXIST" && (cause as NodeJS.ErrnoException).syscall === "open"

const ownedBy = ({ name, pid }: Owner): StoreError =>
  new StoreError({
    reason: "owned",
    message: `This session is at work in ${name} (process ${pid}). Follow it or stop it there, or open it here when it is done.`,
  })

/** Makes the ability for a directory. Keys that an earlier release stored there are moved into files at their first use. */
export const makeSessionFiles = Effect.fnUntraced(function* (
  directory: string,
  { name = "another process", otherOwner, otherRecord }: Options,
): Effect.fn.Return<SessionFiles> {
  const journals = new JournalFiles(directory)
  const histories = new HistoryFiles(directory)
  const claims = new Claims(directory, name)
  const locked = yield* makeKeyedLock
  /** For each open session, the revision of its turns and its budget that this process last read or wrote. */
  const opened = new Map<string, { revision: string }>()

  const errorOf = (cause: unknown): StoreError => {
    if (cause instanceof StoreError) return cause
    if (cause instanceof SizeDiffers || isNameTaken(cause)) return changed()
    const explained = `${causes[codeOf(cause) ?? ""] ?? ""}The store in ${directory} failed: ${messageOf(cause)}`
    return new StoreError({ reason: "failed", message: cause instanceof Unreadable ? cause.message : explained })
  }
  const now = <A>(work: () => A): Call<A> => Effect.try({ try: work, catch: errorOf })
  // A write that continued after being interrupted could overlap the next one.
  const attempt = <A>(work: () => Promise<A>): Call<A> =>
    Effect.uninterruptible(Effect.tryPromise({ try: work, catch: errorOf }))

  /** Runs `migrate` until it has succeeded once. */
  const once = (key: string, migrate: () => Promise<ReadonlyArray<unknown>>): Call => {
    let isDone = false
    const run = Effect.gen(function* () {
      if (isDone) return
      const [error] = yield* attempt(migrate)
      // A damaged file concerns only its own session, but no session may open without the records that it had.
      if (error !== undefined && !(error instanceof Unreadable)) return yield* errorOf(error)
      isDone = true
    })
    return Effect.suspend(() => (isDone ? Effect.void : locked(key, run)))
  }
  const journalIsReady = once("old journal", () => migrateJournal(keyDirectory(directory), directory))
  const historyIsReady = once("old history", () => migrateHistories(keyDirectory(directory), directory))
  const inJournal = <A>(call: Call<A>): Call<A> => Effect.andThen(journalIsReady, call)
  const inHistory = <A>(call: Call<A>): Call<A> => Effect.andThen(historyIsReady, call)

  const revisionOf = (sessionId: string): string =>
    journals.revisionOf(sessionId, { written: [turnsName, visitName], changed: budgetName })

  const isOutdated = (sessionId: string): boolean => {
    const view = opened.get(sessionId)
    return view !== undefined && view.revision !== revisionOf(sessionId)
  }

  /** Changes a session's journal, and notes that the change is this process's own. */
  const changeJournal = (sessionId: string, change: () => Promise<void>): Call =>
    locked(
      `journal of ${sessionId}`,
      attempt(async () => {
        const view = isOutdated(sessionId) ? undefined : opened.get(sessionId)
        await change().finally(() => view && (view.revision = revisionOf(sessionId)))
      }),
    )

  const take = (sessionId: string): void => {
    // While this process holds the claim, a new revision is that of a write of its own that is still being flushed.
    const wasHeld = claims.holds(sessionId)
    const rival = claims.take(sessionId)
    if (rival) throw ownedBy(rival)
    try {
      if (!wasHeld && isOutdated(sessionId)) throw changed()
    } catch (error) {
      claims.release(sessionId)
      throw error
    }
  }

  const claim: SessionFiles["owners"]["claim"] = (sessionId) =>
    Effect.acquireRelease(
      now(() => take(sessionId)),
      () => Effect.sync(() => claims.release(sessionId)),
    )

  const asOwner = <A>(sessionId: string, work: () => Promise<A>): Call<A> =>
    Effect.scoped(Effect.andThen(claim(sessionId), attempt(work)))

  const refuseIfOwned = (sessionId: string): Call =>
    now(() => {
      const rival = claims.rivalFor(sessionId)
      if (rival) throw ownedBy(rival)
    })

  /** The prompts of a deleted session must not stay behind in lines that no record needs. */
  const dropRemovedTurns = (sessionId: string): Effect.Effect<void> =>
    now(() => journals.hasRemoved(sessionId, turnsName)).pipe(
      Effect.flatMap((hasRemoved) =>
        hasRemoved
          ? Effect.andThen(
              claim(sessionId),
              changeJournal(sessionId, () => journals.compact(sessionId)),
            )
          : Effect.void,
      ),
      Effect.scoped,
      Effect.ignore,
    )

  const check = Effect.fnUntraced(function* (sessionId: string): Effect.fn.Return<void, StoreError> {
    const message = otherOwner && (yield* otherOwner(sessionId))
    if (message !== undefined) return yield* new StoreError({ reason: "owned", message })
    yield* refuseIfOwned(sessionId)
  })

  const open: SessionFiles["owners"]["open"] = Effect.fnUntraced(function* (sessionId) {
    yield* inJournal(check(sessionId))
    yield* Effect.acquireRelease(
      now(() => opened.set(sessionId, { revision: revisionOf(sessionId) })),
      () => Effect.map(dropRemovedTurns(sessionId), () => opened.delete(sessionId)),
    )
    return Effect.orElseSucceed(
      now(() => !claims.holds(sessionId) && isOutdated(sessionId)),
      () => true,
    )
  })

  return {
    bootedAt: Math.round(performance.timeOrigin + performance.now() - uptime() * 1000),
    owners: {
      open,
      claim,
      noteVisit: (sessionId) =>
        changeJournal(sessionId, () => journals.write(sessionId, visitName, { version: 1 }, { flush: false })),
    },
    journal: {
      sessions: inJournal(now(() => journals.sessions())),
      read: (sessionId, name) =>
        inJournal(
          now(() => {
            const record = journals.read(sessionId, name)
            return record === undefined ? otherRecord?.(sessionId, name) : record
          }),
        ),
      write: (sessionId, name, record, options) =>
        inJournal(changeJournal(sessionId, () => journals.write(sessionId, name, record, options))),
    },
    history: {
      read: (sessionId, onLine) =>
        Effect.andThen(
          inHistory(check(sessionId)),
          attempt(() => histories.read(sessionId, onLine)),
        ),
      summaryOf: (sessionId) =>
        Effect.andThen(
          inHistory(check(sessionId)),
          now(() => histories.summaryOf(sessionId)),
        ),
      readAt: (sessionId, offset, length) => histories.readAt(sessionId, offset, length),
      bytesOf: (text) => Buffer.byteLength(text),
      sizeOf: (sessionId) => inHistory(now(() => histories.sizeOf(sessionId))),
      append: (sessionId, line, { size, flush = true }) => {
        const append = () => histories.append(sessionId, line, { size, flush })
        return inHistory(size === 0 ? attempt(append) : asOwner(sessionId, append))
      },
      remove: (sessionId) => inHistory(asOwner(sessionId, () => histories.remove(sessionId))),
      summaries: inHistory(now(() => histories.summaries())),
    },
  }
})
