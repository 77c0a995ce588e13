/** An ACP stream in memory. Messages go through JSON, as they would on a pipe. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"

export interface Transport {
  /** The agent's end. */
  readonly stream: Acp.Stream
  /** Queues a line at once. The returned Effect waits until the agent asks for the next line, or is gone. */
  readonly write: (line: string) => Effect.Effect<void>
  /** Ends the agent's input after what has been written, and drops its output from now on. */
  readonly end: () => void
  /** The agent will read nothing more. */
  readonly abandon: () => void
  readonly pause: () => void
  readonly resume: () => void
}

export const makeTransport = (onLine: (line: string) => void): Transport => {
  const unread: Array<{ readonly line: string; readonly taken: () => void }> = []
  let ended = false
  let abandoned = false
  let onWritten = (): void => {}
  let paused: Promise<void> | undefined
  let unpause = (): void => {}
  let handling = false

  const readable = new ReadableStream<Acp.AnyMessage>(
    {
      pull: async (controller) => {
        if (handling) unread.shift()?.taken()
        if (unread.length === 0 && !ended) await new Promise<void>((resolve) => (onWritten = resolve))
        handling = true
        if (unread[0]) controller.enqueue(JSON.parse(unread[0].line))
        else controller.close()
      },
    },
    { highWaterMark: 0 },
  )

  const writable = new WritableStream<Acp.AnyMessage>({
    write: async (message) => {
      const line = JSON.stringify(message)
      if (paused) await paused
      if (!ended) onLine(line)
    },
  })

  const resume = (): void => {
    paused = undefined
    unpause()
  }

  return {
    stream: { readable, writable },
    write: (line) => {
      if (ended || abandoned) return Effect.void
      const taken = new Promise<void>((resolve) => unread.push({ line, taken: resolve }))
      onWritten()
      return Effect.promise(() => taken)
    },
    end: () => {
      ended = true
      onWritten()
      resume()
    },
    abandon: () => {
      abandoned = true
      for (const { taken } of unread.splice(0)) taken()
    },
    pause: () => void (paused ??= new Promise((resolve) => (unpause = resolve))),
    resume,
  }
}
