/** Brings what the first release stored into the user's store, as soon as the host that wrote it has gone. */
import { statSync } from "node:fs"
import { basename, join } from "node:path"
import { earlierHostDirectories, storeDirectory } from "@acp-lifetime/bridge/local/files"
import { type RunningHost, statusOfHosts } from "@acp-lifetime/bridge/local/hosts"
import * as StoreMigration from "@acp-lifetime/host/StoreMigration"
import { stateDirectory } from "@acp-lifetime/shared/paths"
import * as Effect from "effect/Effect"

/** The files and hosts of the first release. */
export interface EarlierStores {
  /** Moves all that is new, and gives the hosts that are still running. */
  readonly migrate: Effect.Effect<ReadonlyArray<RunningHost>>
  /** Moves all that is new, and gives the message for the user if one of those hosts is at work on the session. */
  readonly ownerOf: (sessionId: string) => Effect.Effect<string | undefined>
  /** Gives a session's budget that one of those hosts still keeps. All its other records wait until it has gone. */
  readonly recordOf: (sessionId: string, name: string) => unknown
}

/** The folder of a wrapped agent's host ends with a digest of its command, from which the agent cannot be told. */
const agentOf = (directory: string): string | undefined => (basename(directory).includes("-") ? undefined : "opencode")

const messageFor = ({ status }: RunningHost): string =>
  `This session is at work in a background host of an earlier version (process ${status?.pid}). ` +
  "Open it here when that work is done, or end the work with `acp-lifetime stop`."

/** Makes it for one process. */
export function makeEarlierStores(): EarlierStores {
  const histories = join(stateDirectory(), "sessions")
  let copiedAt: number | undefined

  // Each record of a history is a new file, so a directory that has not changed has nothing new.
  const copyHistories = Effect.suspend(() => {
    const changedAt = statSync(histories, { throwIfNoEntry: false })?.mtimeMs
    if (changedAt === copiedAt) return Effect.void
    return Effect.map(StoreMigration.histories(histories, storeDirectory()), () => void (copiedAt = changedAt))
  })

  const migrate = Effect.gen(function* () {
    const hosts = earlierHostDirectories()
    const running = yield* Effect.promise(() => statusOfHosts(hosts))
    for (const { directory } of hosts) {
      if (running.some((host) => host.directory === directory)) continue
      yield* StoreMigration.journal(join(directory, "journal"), storeDirectory(), agentOf(directory))
    }
    yield* copyHistories
    return running
  }).pipe(
    // A state directory that cannot be read is reported by the store, to the user who needs it.
    Effect.catchDefect(() => Effect.succeed([])),
  )

  const isAtWork = ({ status }: RunningHost, sessionId: string): boolean =>
    status?.sessions.some((session) => session.sessionId === sessionId && session.state !== "idle") ?? false

  return {
    migrate,
    ownerOf: (sessionId) =>
      Effect.map(migrate, (running) => running.filter((host) => isAtWork(host, sessionId)).map(messageFor)[0]),
    recordOf: (sessionId, name) =>
      (name === "budget" ? earlierHostDirectories() : [])
        .map(({ directory }) => StoreMigration.record(join(directory, "journal"), sessionId, name))
        .find((record) => record !== undefined),
  }
}
