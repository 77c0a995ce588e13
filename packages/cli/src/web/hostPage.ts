/** The host's side of `acp-lifetime web`. While the page is served, the host does not exit for being unused. */
import { readFileSync } from "node:fs"
import { fileURLToPath } from "node:url"
import { Host, Pairings, type SessionServer, WebServer } from "@acp-lifetime/host"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Redacted from "effect/Redacted"
import * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { withRemedy } from "../host/listenErrors.ts"
import type { Order } from "./order.ts"
import { browsersFile, readSetting, rememberOff, rememberOn, type Setting } from "./setting.ts"

type Services = Host.Host | SessionServer.Requirements

/** Carries out an order, and gives the link if it asks for one. Fails with a message for the user. */
export type HostPage = (order: Order) => Effect.Effect<string | undefined, string, Services>

/** The first choice of a host that has never served the page. A tunnel is easier to set up for a port that is known. */
const usualPort = 7701

const attempt = <A>(work: () => A): Effect.Effect<A, string> => Effect.try({ try: work, catch: messageOf })

const listen = Effect.fnUntraced(function* (setting: Setting, pairings: Pairings.Pairings) {
  const { port, tls: paths } = setting
  const tls = yield* attempt(
    () => paths && { cert: readFileSync(paths.cert, "utf8"), key: Redacted.make(readFileSync(paths.key, "utf8")) },
  )
  const files = fileURLToPath(new URL("../web", import.meta.url))
  const on = (chosen: number) => WebServer.listen({ ...setting, port: chosen, tls, pairings, files })
  yield* (yield* Host.Host).hold
  return yield* on(port ?? usualPort).pipe(
    Effect.catchIf(
      ({ reason }) => reason === "address" && port === undefined,
      () => on(0),
    ),
    Effect.mapError(withRemedy),
  )
})

/** Serves the page if it was on when the last host ended. */
export const makeHostPage: Effect.Effect<HostPage, never, Services | Scope.Scope> = Effect.gen(function* () {
  const hostScope = yield* Effect.scope
  const pairings = Pairings.make(browsersFile())
  const lock = Semaphore.makeUnsafe(1)
  let serving: { readonly server: WebServer.WebServer; readonly scope: Scope.Closeable } | undefined

  const stop = Effect.suspend(() => {
    const scope = serving?.scope
    serving = undefined
    return scope ? Scope.close(scope, Exit.void) : Effect.void
  })

  const start = Effect.fnUntraced(function* (setting: Setting) {
    const scope = yield* Scope.fork(hostScope)
    const server = yield* listen(setting, pairings).pipe(
      Effect.tap(({ port }) => attempt(() => rememberOn({ ...setting, port }))),
      Scope.provide(scope),
      Effect.onError(() => Scope.close(scope, Exit.void)),
      // A defect would only cut the caller off, who could not tell that from the end of the host.
      Effect.catchDefect((defect) => Effect.fail(`The page could not start: ${messageOf(defect)}`)),
    )
    serving = { server, scope }
    return server
  })

  const restore = attempt(readSetting).pipe(
    Effect.flatMap(({ isOn, setting }) => (isOn ? start(setting) : Effect.void)),
    Effect.catch((message) => Effect.logWarning(`The page is not served. ${message}`)),
  )

  const link = Effect.fnUntraced(function* (given: Setting | undefined) {
    if (serving && !given) return yield* serving.server.link
    const { setting } = yield* attempt(readSetting)
    yield* stop
    // A setting that does not work leaves the page as it was.
    const server = yield* start(given ? { ...given, port: given.port ?? setting.port } : setting).pipe(
      Effect.tapError(() => restore),
    )
    return yield* server.link
  })

  const carryOut: HostPage = (order) => {
    switch (order._tag) {
      case "Link":
        return link(order.setting)
      case "Off":
        return Effect.as(Effect.andThen(stop, attempt(rememberOff)), undefined)
      case "Revoke":
        return Effect.mapBoth(order.id === undefined ? pairings.revokeAll : pairings.revoke(order.id), {
          onSuccess: () => undefined,
          onFailure: messageOf,
        })
    }
  }

  yield* Effect.forkScoped(lock.withPermit(restore), { startImmediately: true })
  return (order) => lock.withPermit(carryOut(order))
})
