/** Runs this process as the user's host, until it is unused, shut down, or can no longer be reached. */
import type { Socket } from "node:net"
import type { Elected } from "@acp-lifetime/bridge/command/standForHost"
import { Host, SessionServer } from "@acp-lifetime/host"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import * as Logger from "effect/Logger"
import * as LogLevel from "effect/LogLevel"
import * as References from "effect/References"
import * as Schedule from "effect/Schedule"
import * as Stream from "effect/Stream"
import * as SubscriptionRef from "effect/SubscriptionRef"
import { logLine } from "../process/output.ts"
import { runProgram } from "../process/program.ts"
import { makeHostPage } from "../web/hostPage.ts"
import { type Control, type ExitReason, serveCaller } from "./controlSocket.ts"
import { adoptWorkOfEarlierHosts, endUnusedEarlierHosts } from "./earlierHosts.ts"
import { hostLayer } from "./hostLayer.ts"
import { cancelAllWork, carryOutKeptStops } from "./stops.ts"

const logLineLength = 8 * 1024
const defaultIdleMillis = 10 * 60_000

/** The host's standard error is its log file. */
const logger: Layer.Layer<never> = Logger.layer([
  Logger.make((entry) => console.error(`${entry.date.toISOString()} ${logLine.log(entry).slice(0, logLineLength)}`)),
])

const untilUnused = ({ idleMillis }: Control): Effect.Effect<ExitReason, never, Host.Host> =>
  SubscriptionRef.changes(idleMillis).pipe(
    Stream.switchMap((millis) => Stream.fromEffect(Host.Host.use(({ awaitIdle }) => awaitIdle(millis)))),
    Stream.runHead,
    Effect.as("unused"),
  )

/** Nobody could stop the work of a host whose socket is gone, so the host stops that work itself. */
const untilUnreachable = Effect.fnUntraced(function* ({ isReachable }: Elected) {
  yield* Effect.repeat(Effect.sync(isReachable), { until: (is) => !is, schedule: Schedule.spaced("1 second") })
  yield* Effect.logWarning("The host's socket has been removed, so the host cancels its work and exits.")
  yield* cancelAllWork
  return "shutdown" as const
})

const serve = Effect.fnUntraced(function* (elected: Elected) {
  const control: Control = {
    build: elected.build,
    logLevel: yield* References.MinimumLogLevel,
    idleMillis: yield* SubscriptionRef.make(defaultIdleMillis),
    sessionServer: yield* SessionServer.make,
    localClients: new Set(),
    page: yield* makeHostPage,
    exit: yield* Deferred.make<ExitReason>(),
  }
  yield* carryOutKeptStops
  yield* Effect.forkScoped(adoptWorkOfEarlierHosts)
  const run = yield* FiberSet.makeRuntime<Effect.Services<ReturnType<typeof serveCaller>>>()
  // A signal counts as a shutdown by the user. This runs before the callers' fibers are interrupted.
  yield* Effect.addFinalizer(() => Deferred.succeed(control.exit, "shutdown"))
  const logFailure = (socket: Socket) => (defect: unknown) =>
    Effect.map(Effect.logError("A caller failed", defect), () => socket.destroy())
  elected.accept((socket) => run(Effect.catchDefect(serveCaller(control, socket), logFailure(socket))))
  const reason = yield* Effect.raceAll([Deferred.await(control.exit), untilUnused(control), untilUnreachable(elected)])
  yield* Deferred.succeed(control.exit, reason)
}, Effect.scoped)

/** `logLevel` is that of the caller that has started the host. */
export const runHost = (elected: Elected, logLevel: string | undefined): void =>
  Effect.andThen(endUnusedEarlierHosts, Effect.provide(serve(elected), hostLayer)).pipe(
    Effect.ensuring(Effect.logInfo("The host has ended.")),
    Effect.provideService(References.MinimumLogLevel, LogLevel.values.find((level) => level === logLevel) ?? "Info"),
    Effect.provide(logger),
    runProgram,
  )
