/**
 * Decides which shells in the background are worth waiting for. A build ends and reports to the model, but a server never
 * does, and nothing tells the two apart. So a shell is waited for as long as it keeps printing, up to a limit.
 */
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import { BackendBackground, type BackendError } from "@acp-lifetime/core/Backend"
import type { Observed } from "@acp-lifetime/core/Sessions"

const longestSilence = 30_000
const longestWait = 10 * 60_000

interface Watched {
  readonly firstSeenAt: number
  readonly printedAt: number
  /** How far its output has been read. */
  readonly position: number
}

/**
 * Makes a look at a session's shells. The look gives their commands if none of them is awaited any more, and otherwise an
 * empty list. A shell that has been given up stays so, and does not hold up a later round.
 */
export function watchShells({ info, services }: Observed): Effect.Effect<ReadonlyArray<string>, BackendError> {
  const port = Context.getOrUndefined(services, BackendBackground)
  if (!port) return Effect.succeed([])
  const watched = new Map<string, Watched>()

  const isAwaited = Effect.fnUntraced(function* (shellId: string) {
    const now = yield* Clock.currentTimeMillis
    const before = watched.get(shellId) ?? { firstSeenAt: now, printedAt: now, position: 0 }
    if (now - before.printedAt >= longestSilence || now - before.firstSeenAt >= longestWait) return false
    const { position } = yield* port.readShell(info, shellId, before.position)
    watched.set(shellId, position === before.position ? before : { ...before, position, printedAt: now })
    return true
  })

  return Effect.gen(function* () {
    const shells = yield* port.shells(info)
    const awaited = yield* Effect.forEach(shells, ({ id }) => isAwaited(id))
    return awaited.includes(true) ? [] : shells.map(({ command }) => command)
  })
}
