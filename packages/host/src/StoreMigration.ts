/**
 * Moves what release 3759213 of the command stored into the directory of a `FileStore`. `journal` and `histories` can be interrupted, and
 * can run again or in two processes at once. A session that cannot be moved now is logged, and its files stay where they are.
 */
import { messageOf } from "@acp-lifetime/shared/messageOf"
import * as Effect from "effect/Effect"
import { migrateHistories, migrateJournal, readRecord } from "./internal/store/migration.ts"
import { fileSystemDirectory, keyDirectory } from "./internal/store/oldDirectory.ts"

const logFailures = (from: string, migrate: () => Promise<ReadonlyArray<unknown>>): Effect.Effect<void> =>
  Effect.flatMap(Effect.uninterruptible(Effect.promise(() => migrate().catch((error: unknown) => [error]))), (errors) =>
    Effect.forEach(
      new Set(errors.map(messageOf)),
      (message) =>
        Effect.logWarning(`Not all sessions in ${from} could be moved. The next start tries again. ${message}`),
      { discard: true },
    ),
  )

/** Moves the journal of a host that is not running. `agent` is the agent of its sessions, if that is known. */
export const journal = (from: string, store: string, agent?: string): Effect.Effect<void> =>
  logFailures(from, () => migrateJournal(keyDirectory(from), store, agent))

/** Reads a record of a journal that has not been moved yet. It throws if the file is there and cannot be read. */
export const record = (from: string, sessionId: string, name: string): unknown =>
  readRecord(keyDirectory(from), sessionId, name)

/** Copies the sessions of wrapped agents. A wrapper may still be appending to them, and the next call copies what it has added. */
export const histories = (from: string, store: string): Effect.Effect<void> =>
  logFailures(from, () => migrateHistories(fileSystemDirectory(from), store))
