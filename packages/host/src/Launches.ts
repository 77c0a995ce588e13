/**
 * Runs an agent for each launch, so that one host serves every project with that project's own variables. Clients whose
 * launches differ only in the variables of a window share an agent. The journal keeps a session's command, flags and
 * directory with a salted digest, and never the value of a variable.
 *
 * An editor brings its launch as the `client` of `Host.serve`, `Host.serveStdio` or `WebSocketServer.listen`. A local script
 * brings its directory and variables to `serveSocket` of `SessionServer.make`, and names the agent itself. A remote script
 * gets the latest launch of that agent in that directory.
 *
 * @example
 * ```ts
 * import { Lifetime } from "acp-lifetime"
 * import { AcpBackend } from "acp-lifetime/acp"
 * import { Launches } from "acp-lifetime/host"
 * import { Layer } from "effect"
 *
 * const launches = Launches.layer({
 *   backendFor: ({ agent, cwd, env }) => {
 *     const [command = "", ...args] = [agent].flat()
 *     return AcpBackend.layerDurable({ command, args, cwd, env })
 *   },
 * })
 * // This still needs a `Journal` and a `KeyValueStore`.
 * const services = Lifetime.layer.pipe(Layer.provideMerge(launches))
 * ```
 */
import { randomBytes } from "node:crypto"
import { Backend, Journal } from "@acp-lifetime/core"
import { placeholderFor, readOwner } from "@acp-lifetime/core/AgentChoice"
import { Groups } from "@acp-lifetime/shared/groups"
import { makeKeyedLock } from "@acp-lifetime/shared/keyedLock"
import * as Context from "effect/Context"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Schema from "effect/Schema"
import { Launch, Place } from "./internal/launches/launch.ts"
import { type State, stateKey } from "./internal/launches/state.ts"
import { LaunchTable } from "./internal/launches/table.ts"
import type { Project } from "./SessionRpc.ts"

export { Launch, Place }
export type { Project }

/** The launches that this host has been given since its start. */
export class Launches extends Context.Service<
  Launches,
  {
    /** The launch of a session, as its agent is run. It is undefined if the host does not know it, as after a restart. */
    readonly of: (sessionId: string) => Effect.Effect<Launch | undefined>
    /** Where a client with no `Place` can create sessions, the latest first. */
    readonly projects: Effect.Effect<ReadonlyArray<Project>>
    /** This is private to the library. */
    readonly [stateKey]: State
  }
>()("acp-lifetime/Launches") {}

/** The options of `layer`. */
export interface Options<E, R> {
  /**
   * Gives the backend of a launch, which must run in `cwd` with exactly `env`. The Layer may also provide an
   * `AcpTranslation` for its editors. It must store its sessions where the backends of other launches find them.
   */
  readonly backendFor: (launch: Launch) => Layer.Layer<Backend.Backend, E, R>
  /** An agent ends when it has had no editor and no open session for this long. The default is 10 minutes. */
  readonly idleTime?: Duration.Input | undefined
}

/** The journal's one record that belongs to no session. */
const saltRecord = ["acp-lifetime", "salt"] as const
const isSalt = Schema.is(Schema.Struct({ version: Schema.Literal(1), salt: Schema.String }))

/** With a salt that could not be stored, work still runs. After a restart it waits until someone opens or resumes it. */
const loadSalt = Effect.fnUntraced(function* (journal: Journal.Journal["Service"]) {
  const fresh = randomBytes(32).toString("base64url")
  return yield* journal.read(...saltRecord).pipe(
    Effect.flatMap((stored) =>
      isSalt(stored)
        ? Effect.succeed(stored.salt)
        : Effect.as(journal.write(...saltRecord, { version: 1, salt: fresh }), fresh),
    ),
    Effect.catch(({ message }) => Effect.as(Effect.logWarning(message), fresh)),
  )
})

/** Provide it beneath `Lifetime.layer` with `Layer.provideMerge`, in the place of a backend or of `Agents.layer`. */
export const layer = <E, R = never>({
  backendFor,
  idleTime = "10 minutes",
}: Options<E, R>): Layer.Layer<Backend.Backend | Launches, never, Journal.Journal | R> =>
  Layer.effectContext(
    Effect.gen(function* () {
      const journal = yield* Journal.Journal
      const context = yield* Effect.context<R>()
      // Each backend is built in `context`, which has the services `R`.
      const table = new LaunchTable(yield* loadSalt(journal), backendFor as Options<E, never>["backendFor"])
      return Context.make(Backend.Backend, placeholderFor({ chooser: table, idleTime, context })).pipe(
        Context.add(Launches, {
          of: (sessionId) =>
            Effect.match(readOwner(journal, sessionId), {
              onSuccess: (owner) => owner?.launch && table.launchOf(owner.launch.digest),
              onFailure: () => undefined,
            }),
          projects: Effect.sync(() => table.projects),
          [stateKey]: { table, watchers: new Groups<string, Effect.Effect<void>>(), locked: yield* makeKeyedLock },
        }),
      )
    }),
  )
