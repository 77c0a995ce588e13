/** Follows the shells that run in the background of one session. No event tells of their output or exit, so it polls. */
import type { Backend } from "@acp-lifetime/core"
import { pollShell } from "@acp-lifetime/shared/pollShell"
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import * as Stream from "effect/Stream"
import { InvalidParams } from "../connection/errors.ts"
import type { Services } from "../connection/services.ts"

/** The shells that the client has been told of. */
export interface Shells {
  /** What the backend says is running now. If it cannot say, there are none to show. */
  readonly list: Effect.Effect<ReadonlyArray<Backend.BackgroundShell>>
  readonly follow: (shell: Backend.BackgroundShell) => Effect.Effect<void>
  /** Reads each shell once more, so that a state that is sent next lists none that has exited. */
  readonly refresh: Effect.Effect<void>
  readonly forgetAll: Effect.Effect<void>
  readonly stop: (sessionId: string, shellId: string) => Effect.Effect<void, InvalidParams | Backend.BackendError>
}

/** Is told what the shells do. */
export interface Listener {
  readonly printed: (shell: Backend.BackgroundShell, text: string) => Effect.Effect<void>
  readonly exited: (shell: Backend.BackgroundShell, exitCode: number | undefined) => Effect.Effect<void>
}

interface Followed {
  readonly shell: Backend.BackgroundShell
  /** Reads and shows what is new, and returns that text. */
  readonly read: Effect.Effect<string>
}

/** A state waits this long for `refresh`. */
const refreshDeadline = "1 second"

/** The shells are followed for as long as the scope lasts. */
export const make = Effect.fnUntraced(function* (
  { call }: Services,
  background: Backend.BackendBackground["Service"] | undefined,
  session: Backend.SessionInfo,
  listener: Listener,
): Effect.fn.Return<Shells, never, Scope.Scope> {
  const scope = yield* Effect.scope
  const polls = yield* FiberMap.make<string>()
  const followed = new Map<string, Followed>()

  const follow = Effect.fnUntraced(function* (shell: Backend.BackgroundShell) {
    if (!background) return
    const shellId = shell.id
    const isCurrent = (): boolean => followed.get(shellId)?.read === read
    let position = 0
    const read: Followed["read"] = Effect.gen(function* () {
      const { text, exit, ...next } = yield* call(background.readShell(session, shellId, position))
      if (!isCurrent()) return ""
      position = next.position
      if (exit) followed.delete(shellId)
      if (text !== "") yield* listener.printed(shell, text)
      if (exit) yield* listener.exited(shell, exit.code)
      return text
    }).pipe(
      // A read that fails is simply made again.
      Effect.orElseSucceed(() => ""),
      Semaphore.withPermit(yield* Semaphore.make(1)),
    )
    followed.set(shellId, { shell, read })
    yield* FiberMap.run(polls, shellId, Stream.runDrain(Stream.takeWhile(pollShell(read), isCurrent)))
  })

  return {
    follow,
    list: background
      ? Effect.catch(call(background.shells(session)), (error) =>
          Effect.as(Effect.logWarning("The shells in the background could not be listed", error), []),
        )
      : Effect.succeed([]),
    refresh: Effect.gen(function* () {
      if (followed.size === 0) return
      // The reads have fibers of their own, since one that was interrupted could lose what it had read.
      const reads = yield* Effect.forEach([...followed.values()], ({ read }) => Effect.forkIn(read, scope))
      yield* Effect.timeoutOption(Fiber.awaitAll(reads), refreshDeadline)
    }),
    forgetAll: Effect.suspend(() => {
      followed.clear()
      return FiberMap.clear(polls)
    }),
    stop: Effect.fnUntraced(function* (sessionId, terminalId) {
      const entry = followed.get(terminalId)
      if (!background || entry?.shell.sessionId !== sessionId) {
        const message = `terminal ${terminalId} is not running in the background of this session`
        return yield* new InvalidParams({ message, data: { terminalId } })
      }
      // A backend may delete a shell's output with the shell.
      yield* Fiber.await(yield* Effect.forkIn(entry.read, scope))
      yield* call(background.stopShell(session, terminalId))
      yield* Effect.forkIn(entry.read, scope)
    }),
  }
})
