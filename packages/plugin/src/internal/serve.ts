/** The shared RPC. Every kit and the companion register it, and whichever loaded last answers for all. */
import { methods, rpcId } from "@acp-lifetime/rpc"
import type { Context } from "@opencode/plugin/effect/plugin"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { registry, version } from "./registry.ts"
import * as Stops from "./stops.ts"

export const serve = Effect.fnUntraced(function* (host: Context): Effect.fn.Return<void, never, Scope.Scope> {
  const { directory } = host.location
  const here = <A extends { readonly directory: string }>(all: ReadonlySet<A>): ReadonlyArray<A> =>
    [...all].filter((one) => one.directory === directory)

  yield* host.session.hook("prompt", (prompt) => Stops.prompted(directory, prompt))
  yield* host.rpc
    .register(
      { id: rpcId, methods, events: {} },
      {
        hello: () =>
          Effect.sync(() => ({
            version,
            plugins: [...new Set(here(registry.kits).map(({ id }) => id))],
            fence: here(registry.companions).length > 0,
          })),
        begin: (input) => Effect.as(Stops.begin(directory, input), {}),
        interrupt: (input) => Effect.map(Stops.announce(directory, input), (heard) => ({ heard })),
      },
    )
    .pipe(Effect.orDie)
})

/** Keeps an entry in one of the registry's sets until the scope closes. */
export const enrol = <A>(set: Set<A>, entry: A): Effect.Effect<unknown, never, Scope.Scope> =>
  Effect.acquireRelease(
    Effect.sync(() => set.add(entry)),
    () => Effect.sync(() => set.delete(entry)),
  )
