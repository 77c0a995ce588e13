/** Reaches the user's host, and starts or replaces it if need be. */
import type { Socket } from "node:net"
import { buildOf, builtCommand } from "./build.ts"
import { ask, type Caller, closed, type Reply, type Request } from "./controlProtocol.ts"
import { findHost } from "./election.ts"
import { logFile, prepareHostDirectory } from "./files.ts"
import { startHost } from "./startHost.ts"

export interface Options extends Pick<Caller, "idleMillis" | "logLevel"> {
  /** Whether to start a host if none runs. The default is true. */
  readonly start?: boolean | undefined
  /** Whether an unused host of another build makes way for one of this build. The default is the value of `start`. */
  readonly replace?: boolean | undefined
  /** The file that a new host runs. The default is this package's command. */
  readonly command?: string | undefined
}

/** The host's reply, and the socket with whatever follows it. */
export interface Reached {
  readonly socket: Socket
  readonly reply: Exclude<Reply, { _tag: "Refused" | "Exiting" }>
}

/** Several attempts are needed, because one fails if it reaches a host that is about to exit. */
const tries = 6

/** Sends a request to the host. Rejects if the host refuses it, or if there is no host and none may be started. */
export async function reachHost(requestFor: (caller: Caller) => Request, options: Options = {}): Promise<Reached> {
  const { start = true, command = builtCommand, idleMillis, logLevel } = options
  // A caller replaces a host at most once, so that two builds do not keep replacing each other's.
  let mayReplace = options.replace ?? start
  for (let attempt = 0; attempt < tries; attempt++) {
    const socket = await findHost(prepareHostDirectory())
    if (!socket && !start) throw new Error("No host is running.")
    // The build is read each time, because an upgrade changes it under a running bridge.
    const build = buildOf(command)
    if (!socket) {
      await startHost(command, logLevel)
      mayReplace = false
      continue
    }
    const reply = await ask(socket, requestFor({ build, mayReplace, idleMillis, logLevel }))
    if (reply && reply._tag !== "Refused" && reply._tag !== "Exiting") return { socket, reply }
    await closed(socket)
    if (reply?._tag === "Refused") throw new Error(reply.message)
  }
  throw new Error(`The background host keeps ending. Its log is ${logFile()}.`)
}
