/**
 * The protocol of the host's Unix socket. The caller sends one line of JSON, and the host answers with one line.
 *
 * After an upgrade, an old host may get requests from a new command, and the reverse. So never remove or rename a field.
 */
import type { Socket } from "node:net"

/** Where a local client runs. */
export interface Place {
  readonly cwd: string
  readonly env: Readonly<Record<string, string>>
  /** What else its agents start from: `opencode-bin`, `server` or `service`. They are stored, so they hold no secret. */
  readonly flags: Readonly<Record<string, string>>
}

/** What an editor's command line asks for. */
export interface Editor {
  readonly launch: Place & { readonly agent: "opencode" | readonly [string, ...Array<string>] }
  /** The caps with which its new sessions start. */
  readonly caps: ReadonlyArray<{ readonly unit: string; readonly value: number }>
  readonly onClose: "stop" | "detach"
}

/** What a caller that stays connected says about itself. */
export interface Caller {
  /** Tells two builds apart, also those of one version. */
  readonly build: string
  /** Makes an unused host of another build exit. */
  readonly mayReplace: boolean
  /** From now on, the host exits after it has been unused for this long. */
  readonly idleMillis?: number | undefined
  readonly logLevel?: string | undefined
}

/** Where and for whom the host listens. The key is in PEM. */
export interface Listener {
  readonly hostname: string
  readonly port: number
  readonly token: string
  readonly origins: ReadonlyArray<string>
  readonly tls?: { readonly cert: string; readonly key: string } | undefined
  readonly insecure: boolean
}

export type Request =
  /** After `Attached`, each further line is an ACP message. */
  | { readonly _tag: "Attach"; readonly caller: Caller; readonly editor: Editor }
  /** After `Attached`, each further line is a message of the RPC group. */
  | { readonly _tag: "Sessions"; readonly caller: Caller; readonly place: Place }
  /** After `Listening`, the host listens until the caller closes the socket. */
  | { readonly _tag: "Listen"; readonly caller: Caller; readonly editor: Editor; readonly listener: Listener }
  /** Serves the page, turns it off, or revokes a browser. `web/order.ts` in `packages/cli` describes the `order`. */
  | { readonly _tag: "Web"; readonly caller: Caller; readonly order: object }
  | { readonly _tag: "Status" }
  /** A Cancel. With `background` it also ends the shells and subagents in the background. */
  | { readonly _tag: "Stop"; readonly sessionId: string; readonly background?: boolean }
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
  | { readonly _tag: "Listening"; readonly url: string; readonly notice?: string | undefined }
  | { readonly _tag: "Web"; readonly link?: string | undefined }
  | Status
  | { readonly _tag: "Stopped" }
  /** The socket closes when the host's process has ended. */
  | { readonly _tag: "Exiting" }
  | { readonly _tag: "Refused"; readonly message: string }

/** The hidden subcommand that runs the host. */
export const hostCommand = "background-host"
/**
 * The last line that a bridge gets when the user shuts the host down. The bridge then starts no host until the editor's
 * next message.
 */
export const shutdownLine = '"shut down"'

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
export async function ask(socket: Socket, request: Request, deadlineMillis = 30_000): Promise<Reply | undefined> {
  let isLate = false
  const timer = setTimeout(() => ((isLate = true), socket.destroy()), deadlineMillis)
  socket.write(`${JSON.stringify(request)}\n`)
  const line = await readLine(socket)
  clearTimeout(timer)
  if (isLate)
    throw new Error(`The host does not answer. End its process, whose arguments hold ${hostCommand} or --listen.`)
  return line === undefined ? undefined : (JSON.parse(line) as Reply)
}
