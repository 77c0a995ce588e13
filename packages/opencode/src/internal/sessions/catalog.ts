/** What each directory offers. It is cached only while an event stream is there to report changes. */
import type { Backend } from "@acp-lifetime/core"
import { dispatchCommand } from "@acp-lifetime/rpc"
import * as Cache from "effect/Cache"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import { type Api, data } from "../transport/api.ts"
import type { Call } from "../transport/http.ts"
import * as Wire from "../transport/wire.ts"

/** The models and agents that a directory offers. */
export interface Choices {
  readonly models: ReadonlyArray<Wire.Model>
  readonly defaultModel: Wire.ModelRef | undefined
  /** The default comes first. */
  readonly agents: ReadonlyArray<Wire.Agent>
}

/** Reads what a directory offers, once its plugins have loaded. */
export interface Catalog {
  readonly choices: (directory: string) => Call<Choices>
  readonly commands: (directory: string) => Call<ReadonlyArray<Backend.CommandInfo>>
  readonly skills: (directory: string) => Call<ReadonlyArray<Wire.Skill>>
  readonly invalidate: (directory: string | undefined) => Effect.Effect<void>
  /** Turns caching on until the scope closes. */
  readonly watch: Effect.Effect<void, never, Scope.Scope>
}

const Models = data(Schema.Array(Wire.Model))
const DefaultModel = Schema.Struct({ data: Schema.optional(Schema.NullOr(Wire.ModelRef)) })
const Agents = data(Schema.Array(Wire.Agent))
const Commands = data(Schema.Array(Wire.Command))
const Skills = data(Schema.Array(Wire.Skill))

/** The catalog caches nothing until `watch` is run. */
export const makeCatalog = Effect.fnUntraced(function* (api: Api): Effect.fn.Return<Catalog> {
  let watchers = 0

  const cached = <A>(lookup: (directory: string) => Call<A>) =>
    Cache.makeWith(
      // A directory that is still loading answers with partial lists, and any RPC waits for it.
      (directory: string) => Effect.andThen(Effect.ignore(api.rpc("hello", directory, {})), lookup(directory)),
      { capacity: 64, timeToLive: (exit) => (Exit.isSuccess(exit) && watchers > 0 ? Duration.infinity : 0) },
    )

  const get = <A>(directory: string, path: ReadonlyArray<string>, schema: Schema.Decoder<A>): Call<A> =>
    api.json({ method: "GET", path, directory }, schema)

  const commands = yield* cached((directory) =>
    Effect.map(get(directory, ["command"], Commands), ({ data }) =>
      data.filter(({ name }) => name !== dispatchCommand),
    ),
  )

  const skills = yield* cached((directory) => Effect.map(get(directory, ["skill"], Skills), ({ data }) => data))

  const choices = yield* cached(
    Effect.fnUntraced(function* (directory): Effect.fn.Return<Choices, Backend.BackendError> {
      const [models, fallback, agents] = yield* Effect.all(
        [
          get(directory, ["model"], Models),
          get(directory, ["model", "default"], DefaultModel),
          get(directory, ["agent"], Agents),
        ],
        { concurrency: "unbounded" },
      )
      for (const { settings } of models.data) api.secrets.add(settings?.apiKey)
      return { models: models.data, defaultModel: fallback.data ?? undefined, agents: agents.data }
    }),
  )

  const invalidate: Catalog["invalidate"] = (directory) =>
    Effect.forEach(
      [commands, skills, choices] as ReadonlyArray<Cache.Cache<string, unknown, Backend.BackendError>>,
      (cache) => (directory === undefined ? Cache.invalidateAll(cache) : Cache.invalidate(cache, directory)),
      { discard: true },
    )

  const count = (change: number): Effect.Effect<void> =>
    Effect.suspend(() => {
      watchers += change
      return invalidate(undefined)
    })

  return {
    choices: (directory) => Cache.get(choices, directory),
    commands: (directory) => Cache.get(commands, directory),
    skills: (directory) => Cache.get(skills, directory),
    invalidate,
    watch: Effect.acquireRelease(count(1), () => count(-1)),
  }
})
