/** `--persist`: a bridge to the user's background host, which it starts if none runs. */
import { closeSync, fstatSync, openSync, readFileSync } from "node:fs"
import type { Socket } from "node:net"
import type { Connection, Ending, Receiver } from "../Bridge.ts"
import { readLines } from "@acp-lifetime/shared/lineSplitter"
import { log, runBridge } from "./runBridge.ts"
import { findHost } from "../local/election.ts"
import { logFile, prepareDirectory, rotateLog } from "../local/files.ts"
import { ask, closed, currentLaunch, shutdownLine, hostFlag, type Launch } from "../local/controlProtocol.ts"

/** Several attempts are needed, because one fails if it reaches a host that is about to exit. */
const tries = 6
const closingMillis = 2000
/**
 * Node launches the host, because a shell would change some variables, and the host would then refuse its own bridge.
 */
const launcherScript =
  'require("node:child_process").spawn(process.execPath, process.argv.slice(1), { stdio: "inherit" }).unref()'

/** Starts a process, and waits until that process has become the host or has found that another host runs. */
async function startHost({ args }: Launch): Promise<void> {
  const { spawn } = await import("node:child_process")
  rotateLog()
  const logDescriptor = openSync(logFile(), "a", 0o600)
  const logStart = fstatSync(logDescriptor).size
  const hostArgs = args.toSpliced(
    args.findIndex((arg) => arg.startsWith("--persist")),
    0,
    hostFlag,
  )
  // An editor kills its agent's process group, or its tree of children. `detached` takes the host out of the group, and
  // the launcher, which exits at once, takes it out of the tree.
  const launcher = spawn(process.execPath, ["-e", launcherScript, "--", process.argv[1] ?? "", ...hostArgs], {
    detached: true,
    stdio: ["ignore", "pipe", logDescriptor],
  })
  closeSync(logDescriptor)
  const isReady = await new Promise<boolean>((resolve, reject) => {
    launcher.on("error", reject)
    launcher.stdout?.once("data", () => resolve(true)).once("end", () => resolve(false))
  })
  launcher.stdout?.destroy()
  if (isReady) return
  const logged = readFileSync(logFile()).subarray(logStart).toString()
  const cause = /^acp-lifetime: error: (.*)$/m.exec(logged)?.[1]
  throw new Error(cause ?? `The background host did not start. Its log is ${logFile()}.`)
}

const connectionOver = (socket: Socket, receiver: Receiver, notice: string | undefined): Connection => {
  let ending: Ending = {
    reason: `The background host has ended unexpectedly. Its log is ${logFile()}.`,
    reconnect: true,
  }
  readLines(socket, (line) => {
    if (line === shutdownLine)
      ending = { reason: "The background host was shut down.", reconnect: false, isOrderly: true }
    else receiver.onMessage(line)
  })
  const ended = closed(socket).then(() => receiver.onEnd(ending))
  return {
    notice,
    send: (message) => void socket.write(`${message}\n`),
    pause: () => void socket.pause(),
    resume: () => void socket.resume(),
    close: () => {
      setTimeout(() => socket.destroy(), closingMillis)
      socket.end()
      return ended
    },
  }
}

async function connectToHost(launch: Launch, receiver: Receiver): Promise<Connection> {
  const directory = prepareDirectory("background")
  // A bridge replaces a host at most once, so that two bridges with different settings do not keep replacing each
  // other's.
  let mayReplace = true
  for (let attempt = 0; attempt < tries; attempt++) {
    const socket = await findHost(directory)
    if (!socket) {
      await startHost(launch)
      mayReplace = false
      continue
    }
    const reply = await ask(socket, { _tag: "Attach", launch, mayReplace })
    if (reply?._tag === "Attached") {
      for (const line of [reply.notice, reply.note]) if (line !== undefined) log(line)
      return connectionOver(socket, receiver, reply.notice)
    }
    await closed(socket)
    if (reply?._tag === "Refused") throw new Error(reply.message)
  }
  throw new Error(`The background host keeps ending. Its log is ${logFile()}.`)
}

/** The launch is read for each connection, because after an upgrade the host that this bridge starts is of the new build. */
export const runPersistBridge = (): Promise<never> =>
  runBridge(async (receiver) => connectToHost(currentLaunch(), receiver))
