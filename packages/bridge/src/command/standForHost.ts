/** The first steps of the host's process. They come before Effect is loaded, because a bridge is waiting for the socket. */
import type { Socket } from "node:net"
import { version } from "../../../../package.json" with { type: "json" }
import { buildOf } from "../local/build.ts"
import { becomeHost, type HostSocket } from "../local/election.ts"
import { logFile, prepareHostDirectory } from "../local/files.ts"
import { boundStandardError } from "../local/log.ts"

/** The process that has been elected. */
export interface Elected extends HostSocket {
  readonly build: string
  /** Hands over the callers that have waited, and then each new one. */
  readonly accept: (serve: (socket: Socket) => void) => void
}

/** Resolves with `undefined` if another process is the host. */
export async function standForHost(): Promise<Elected | undefined> {
  boundStandardError(logFile())
  // The caller closes this pipe once it has read "ready".
  process.stdout.on("error", () => {})
  const waiting: Array<Socket> = []
  let onCaller = (socket: Socket): void => void waiting.push(socket)
  try {
    const build = buildOf(process.argv[1] ?? "")
    const hostSocket = await becomeHost(prepareHostDirectory(), (socket) => onCaller(socket))
    if (hostSocket) {
      const started = `The host has started: acp-lifetime ${version}, process ${process.pid}.`
      process.stderr.write(`${new Date().toISOString()} acp-lifetime: info: ${started}\n`)
    }
    process.stdout.write("ready\n")
    const accept: Elected["accept"] = (serve) => {
      onCaller = serve
      for (const socket of waiting.splice(0)) serve(socket)
    }
    return hostSocket && { ...hostSocket, build, accept }
  } catch (error) {
    process.stderr.write(`acp-lifetime: error: ${(error as Error).message}\n`)
    process.exit(1)
  }
}
