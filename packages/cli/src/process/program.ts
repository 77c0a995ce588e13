/** Runs a program as the whole process, with the services that every subcommand may use. */
import * as NodeChildProcessSpawner from "@effect/platform-node-shared/NodeChildProcessSpawner"
import * as NodeFileSystem from "@effect/platform-node-shared/NodeFileSystem"
import * as NodePath from "@effect/platform-node-shared/NodePath"
import * as NodeRuntime from "@effect/platform-node-shared/NodeRuntime"
import * as NodeStdio from "@effect/platform-node-shared/NodeStdio"
import * as Cause from "effect/Cause"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as Runtime from "effect/Runtime"
import { httpLayer } from "../opencode/httpClient.ts"
import { outputLayer } from "./output.ts"

export const platform = Layer.mergeAll(
  NodeChildProcessSpawner.layer.pipe(Layer.provideMerge([NodeFileSystem.layer, NodePath.layer])),
  NodeStdio.layer,
  httpLayer,
  outputLayer,
)

export type Platform = Layer.Success<typeof platform>

/** The process exits when the program ends. A signal interrupts the program. */
export function runProgram<E>(program: Effect.Effect<void, E, Platform>): void {
  // `runMain` knows only SIGINT and SIGTERM.
  process.on("SIGHUP", () => process.emit("SIGTERM"))
  program.pipe(
    // `runMain` would report a defect outside these layers, where the logger writes to stdout.
    Effect.tapDefect((defect) => Effect.logFatal(Cause.die(defect))),
    Effect.provide(platform),
    NodeRuntime.runMain({
      disableErrorReporting: true,
      teardown: (exit) => Runtime.defaultTeardown(exit, (code) => process.exit(code)),
    }),
  )
}
