/**
 * The protocol of a host's Unix socket. The caller sends one line of JSON, and the host answers with one line. After
 * `Attached`, each further line is an ACP message.
 *
 * After an upgrade, an old host may get requests from a new command, and the reverse. So never remove or rename a field.
 */
import { readFileSync } from "node:fs"
import type { Socket } from "node:net"

import { version } from "../../../../package.json" with { type: "json" }

/** How a process was started. */
export interface Launch {
  readonly version: string
  /** Tells two builds of one version apart. */
  readonly build: string
  readonly args: ReadonlyArray<string>
  readonly cwd: string
  readonly env: Readonly<Record<string, string | undefined>>
}

export type Request =
  /** With `mayReplace`, an unused host that was started with other code or settings exits. */
  | { readonly _tag: "Attach"; readonly launch: Launch; readonly mayReplace: boolean }
  | { readonly _tag: "Status" }
  | { readonly _tag: "Stop"; readonly sessionId: string }
  | { readonly _tag: "Shutdown"; readonly force: boolean }

/** The fields of a listed session that every release has. */
export interface Session {
  readonly sessionId: string
  readonly state: string
}

export interface Status {
  readonly _tag: "Status"
  readonly pid: number
  readonly version: string
  readonly clients: number
  readonly sessions: ReadonlyArray<Session>
}

export type Reply =
  /** The user is shown the `notice`, and the `note` goes to the bridge's log. */
  | { readonly _tag: "Attached"; readonly notice?: string | undefined; readonly note?: string | undefined }
  | Status
  | { readonly _tag: "Stopped" }
  /** The socket closes when the host's process has ended. */
  | { readonly _tag: "Exiting" }
  | { readonly _tag: "Refused"; readonly message: string }

/** The flag with which a bridge starts the background host. */
export const hostFlag = "--background-host"
/**
 * The last line that a bridge gets when the user shuts the host down. The bridge then starts no host until the editor's
 * next message.
 */
export const shutdownLine = '"shut down"'

const replyMillis = 30_000

export const currentLaunch = (): Launch => ({
  version,
  // The entry file identifies the whole build, because it imports the other files by names that hold their hashes.
  build: readFileSync(process.argv[1] ?? "", "utf8"),
  args: process.argv.slice(2).filter((arg) => arg !== hostFlag),
  cwd: process.cwd(),
  env: { ...process.env },
})

/** Reads one line, and leaves the bytes after it in the socket. Resolves with `undefined` if the socket ends first. */
export const readLine = (socket: Socket): Promise<string | undefined> =>
  new Promise((resolve) => {
    let received = Buffer.alloc(0)
    const finish = (line?: string): void => {
      socket.off("readable", onReadable).off("end", onEnd).off("close", onEnd)
      resolve(line)
    }
    const onEnd = (): void => finish()
    const onReadable = (): void => {
      received = Buffer.concat([received, (socket.read() as Buffer | null) ?? Buffer.alloc(0)])
      const end = received.indexOf("\n")
      if (end < 0) return
      finish(received.toString("utf8", 0, end))
      socket.unshift(received.subarray(end + 1))
    }
    if (socket.destroyed) return finish()
    socket.on("readable", onReadable).on("end", onEnd).on("close", onEnd)
  })

/** Resolves once the other end has closed the socket. */
export const closed = (socket: Socket): Promise<void> =>
  new Promise((resolve) => (socket.destroyed ? resolve() : socket.on("close", () => resolve()).resume()))

/** Sends a request, and reads the reply. Resolves with `undefined` if the host ends without an answer. */
export async function ask(socket: Socket, request: Request): Promise<Reply | undefined> {
  let isLate = false
  const timer = setTimeout(() => ((isLate = true), socket.destroy()), replyMillis)
  socket.write(`${JSON.stringify(request)}\n`)
  const line = await readLine(socket)
  clearTimeout(timer)
  if (isLate)
    throw new Error(`The host does not answer. End its process, whose arguments hold ${hostFlag} or --listen.`)
  return line === undefined ? undefined : (JSON.parse(line) as Reply)
}
