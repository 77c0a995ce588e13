/** `acp-lifetime opencode` and `wrap`: a bridge to the user's host, which it starts if none runs. */
import type { Socket } from "node:net"
import { readLines } from "@acp-lifetime/shared/lineSplitter"
import type { Connection, Ending, Receiver } from "../Bridge.ts"
import { closed, type Editor, shutdownLine } from "../local/controlProtocol.ts"
import { logFile } from "../local/files.ts"
import { stopKeeper } from "../local/keptStops.ts"
import { type Options, reachHost } from "../local/reach.ts"
import { log, runBridge } from "./runBridge.ts"

const closingMillis = 2000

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

export const runLocalBridge = (editor: Editor, options: Options = {}): Promise<never> =>
  runBridge(async (receiver) => {
    // The path that the editor has used may be a link, which leads to the new build after an upgrade.
    const command = process.argv[1]
    const { socket, reply } = await reachHost((caller) => ({ _tag: "Attach", caller, editor }), { ...options, command })
    const { notice, note } = reply._tag === "Attached" ? reply : {}
    for (const line of [notice, note]) if (line !== undefined) log(line)
    return connectionOver(socket, receiver, notice)
  }, stopKeeper)
