/** A bridge's connection to an ACP server that keeps no links. It has one message in each text frame, and ends with its socket. */
import type { Buffer } from "node:buffer"
import type { WebSocket } from "ws"
import type { Connection, Receiver } from "./connection.ts"
import { format, isRequest, parse } from "./messages.ts"
import { normalClosure } from "../webSocket/link.ts"

const closingMillis = 2000

/** The server has `answerMillis` to answer the first request, which shows that it speaks ACP. */
export function plainConnection(
  socket: WebSocket,
  receiver: Receiver,
  { url, answerMillis }: { readonly url: string; readonly answerMillis: number },
): Connection {
  let reason: string | undefined
  let firstAnswerDeadline: NodeJS.Timeout | undefined

  const giveUp = (): void => {
    reason = `The server at ${url} has given no ACP answer in ${answerMillis / 1000} s. Check the address.`
    socket.terminate()
  }

  socket.on("message", (data: Buffer, isBinary) => {
    const message = isBinary ? {} : parse(data.toString())
    const isAnswer = message.id !== undefined && (message.result !== undefined || message.error !== undefined)
    if (isAnswer) clearTimeout(firstAnswerDeadline)
    // A frame may hold line breaks, and the editor reads one message from each line.
    if (isAnswer || message.method !== undefined) receiver.onMessage(format(message))
  })
  const closed = new Promise<void>((resolve) =>
    socket.on("close", (code) => {
      clearTimeout(firstAnswerDeadline)
      reason ??= `The connection to ${url} has closed (code ${code}).`
      // Connecting again would repeat the open prompts, and such a server would run them twice.
      receiver.onEnd({ reason, reconnect: false })
      resolve()
    }),
  )

  return {
    send: (message) => {
      if (!firstAnswerDeadline && isRequest(parse(message))) firstAnswerDeadline = setTimeout(giveUp, answerMillis)
      socket.send(message)
    },
    // A paused socket would not read the answers to its pings, and would be taken for cut.
    pause: () => {},
    resume: () => {},
    close: () => {
      const deadline = setTimeout(() => socket.terminate(), closingMillis)
      socket.close(normalClosure)
      return closed.finally(() => clearTimeout(deadline))
    },
  }
}
