/**
 * An agent's stdio as an SDK stream. Lines that are not JSON-RPC messages are dropped, because the SDK would answer
 * each with an error.
 */
import { LineSplitter } from "@acp-lifetime/shared/lineSplitter"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Result from "effect/Result"
import type { AgentProcess } from "../../AgentProcess.ts"
import { Outlet } from "@acp-lifetime/acp/Frames"
import { fieldsOf } from "@acp-lifetime/shared/json"

/**
 * The SDK's client drops a `session/update` of an unknown kind, so every update is given to the SDK under this method
 * name instead.
 */
export const updateMethod = "_acp-lifetime/update"

/** The SDK's own limit, in characters. */
const longestLine = 32 * 1024 * 1024
/** With this many messages unread, the agent has to wait. */
const bufferedMessages = 256

/** The callbacks for output that is not ACP. */
export interface Faults {
  readonly onJunk: (line: string) => void
  /** The line is lost, and may have been an answer that something waits for. */
  readonly onOverlongLine: () => void
}

const parse = (text: string): Acp.AnyMessage | undefined => {
  const value: unknown = Result.getOrUndefined(Result.try(() => JSON.parse(text)))
  const { jsonrpc, method, id } = fieldsOf(value)
  return jsonrpc === "2.0" && (typeof method === "string" || id !== undefined) ? (value as Acp.AnyMessage) : undefined
}

/** Output without a line break of its own, such as a progress bar, ends up in front of the next message. */
const messageIn = (line: string): Acp.AnyMessage | undefined => {
  const whole = line.startsWith("{") ? parse(line) : undefined
  const start = whole ? -1 : line.search(/\{\s*"(jsonrpc|id|method)"/)
  return start < 0 ? whole : parse(line.slice(start))
}

/**
 * Makes the stream, which ends after the agent has exited and its last message has been read. `onSend` sees each
 * message to the agent.
 */
export const streamOf = (
  agent: AgentProcess,
  { onJunk, onOverlongLine }: Faults,
  onSend: (message: Acp.AnyMessage) => void,
): Acp.Stream => {
  let isOpen = true
  const splitter = new LineSplitter()

  const start = (controller: ReadableStreamDefaultController<Acp.AnyMessage>): void => {
    const take = (line: string): void => {
      const message = messageIn(line)
      if (!message) return line.trim() === "" ? undefined : onJunk(line)
      const isUpdate = "method" in message && message.method === "session/update"
      controller.enqueue(isUpdate ? { ...message, method: updateMethod } : message)
    }
    agent.stdout.setEncoding("utf8").on("data", (text: string) => {
      if (!isOpen) return
      splitter.push(text).forEach(take)
      if (splitter.unfinishedLength > longestLine) {
        splitter.takeUnfinished()
        onOverlongLine()
      }
      if ((controller.desiredSize ?? 0) <= 0) agent.stdout.pause()
    })
    void agent.ended.then(() => {
      if (!isOpen) return
      // Each read hands what is still buffered to the listener above.
      while (agent.stdout.read() !== null) continue
      isOpen = false
      take(splitter.takeUnfinished())
      controller.close()
      agent.stdout.destroy()
    })
  }

  return {
    readable: new ReadableStream<Acp.AnyMessage>(
      { start, pull: () => void agent.stdout.resume(), cancel: () => void (isOpen = false) },
      { highWaterMark: bufferedMessages },
    ),
    // A write never waits, so an agent that has stopped reading holds up nothing but its own answers.
    writable: new Outlet((message) => {
      onSend(message)
      agent.stdin.write(`${JSON.stringify(message)}\n`)
    }),
  }
}
