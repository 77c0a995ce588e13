/**
 * Loaded into the command with `--import`. A host inherits no `NODE_OPTIONS`, so this gives the options in
 * `BENCH_HOST_OPTIONS` to the host that the command starts.
 */
import childProcess, { type SpawnOptions } from "node:child_process"
import { syncBuiltinESMExports } from "node:module"

const { spawn } = childProcess

Object.assign(childProcess, {
  spawn: (command: string, args: ReadonlyArray<string>, options: SpawnOptions) => {
    const env = { ...options.env, NODE_OPTIONS: process.env.BENCH_HOST_OPTIONS }
    return spawn(command, args, args.includes("background-host") ? { ...options, env } : options)
  },
})
syncBuiltinESMExports()
