/** `--listen`: has the user's host serve WebSocket for as long as this process lives. */
import { readFileSync } from "node:fs"
import { setTimeout as sleep } from "node:timers/promises"
import { resolvePath } from "@acp-lifetime/shared/paths"
import { closed, type Editor, type Listener } from "../local/controlProtocol.ts"
import { tokenFile } from "../local/files.ts"
import { type Options, reachHost } from "../local/reach.ts"
import { ensureTokenFile, takeTokenVariable } from "../local/token.ts"
import { parseListenAddress } from "./address.ts"
import { log } from "./runBridge.ts"

/** The flags of `--listen`, as they were typed. */
export interface ListenFlags {
  readonly address: string
  readonly origins: ReadonlyArray<string>
  readonly tlsCert: string | undefined
  readonly tlsKey: string | undefined
  readonly insecure: boolean
}

/** A caller that has replaced the host gets this long to start one of its own build. */
const returnMillis = 1000

const readTls = ({ tlsCert, tlsKey }: ListenFlags): Listener["tls"] => {
  if (tlsCert === undefined && tlsKey === undefined) return undefined
  if (tlsCert === undefined || tlsKey === undefined) throw new Error("Give both --tls-cert and --tls-key, or neither.")
  const read = (path: string): string => readFileSync(resolvePath(path), "utf8")
  return { cert: read(tlsCert), key: read(tlsKey) }
}

/** Prints the URL, and then asks each new host to listen on it. Rejects if a host cannot. */
export async function keepListening(editor: Editor, flags: ListenFlags, options: Options): Promise<never> {
  const given = takeTokenVariable()
  const { origins, insecure } = flags
  let listener: Listener = {
    ...parseListenAddress(flags.address),
    tls: readTls(flags),
    token: given ?? ensureTokenFile(),
    origins,
    insecure,
  }
  for (let isFirst = true; ; isFirst = false) {
    const { socket, reply } = await reachHost((caller) => ({ _tag: "Listen", caller, editor, listener }), {
      ...options,
      command: process.argv[1],
      replace: isFirst,
    })
    if (reply._tag !== "Listening") throw new Error("The host does not know how to listen.")
    if (isFirst) console.log(reply.url)
    if (isFirst && given === undefined) log(`info: The token is in ${tokenFile()}.`)
    if (reply.notice !== undefined) log(`info: ${reply.notice}`)
    // Remote editors come back to the port that was printed, also if it was picked freely.
    listener = { ...listener, port: Number(/:(\d+)\/[^/]*$/.exec(reply.url)?.[1]) }
    await closed(socket)
    log("info: The host has ended. The next one is asked to listen.")
    await sleep(returnMillis)
  }
}
