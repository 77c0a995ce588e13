/**
 * Gives an editor a host over stdio. If a connection is lost, the bridge opens another, resumes the editor's sessions
 * and sends its open prompts again, each under an id that keeps it from running twice.
 *
 * An editor starts a bridge for every thread, so this is plain Node and loads no part of Effect.
 *
 * @example
 * ```ts
 * import { Bridge, WebSocketClient } from "acp-lifetime/host"
 *
 * const connect = WebSocketClient.connect({ url: "ws://127.0.0.1:7700/acp", token: process.env.MY_TOKEN ?? "" })
 * await Bridge.run({ input: process.stdin, output: process.stdout, connect })
 * ```
 */
import type { Readable, Writable } from "node:stream"
import { readLines } from "@acp-lifetime/shared/lineSplitter"
import type { Connect } from "./internal/connection.ts"
import { Forwarder } from "./internal/forwarder.ts"
import type { StopKeeper } from "./internal/unconfirmedStops.ts"

export type { Connect, Connection, Ending, Receiver } from "./internal/connection.ts"
export type { StopKeeper }

/** The editor's two pipes, and the function that connects to the host. */
export interface Options {
  readonly input: Readable
  readonly output: Writable
  readonly connect: Connect
  /** Is called with the reason why a connection failed or ended. */
  readonly log?: ((line: string) => void) | undefined
  /** Is told of each Cancel until a host has read it. */
  readonly stops?: StopKeeper | undefined
}

/** Forwards messages until the editor closes either pipe. Resolves with false if the last attempt to connect failed. */
export async function run({ input, output, connect, log = () => {}, stops }: Options): Promise<boolean> {
  // A write costs more than forwarding a line, so the lines that have arrived together go out in one.
  let unwritten = ""
  const flush = (): void => {
    const text = unwritten
    unwritten = ""
    if (!output.write(text)) forwarder.connection?.pause()
  }
  const write = (line: string): void => {
    if (unwritten === "") queueMicrotask(flush)
    unwritten += `${line}\n`
  }
  const forwarder: Forwarder = new Forwarder(connect, write, log, stops)
  output.on("drain", () => forwarder.connection?.resume())
  forwarder.connect()
  readLines(input, (line) => forwarder.fromEditor(line))
  await new Promise((resolve) => {
    input.on("end", resolve).on("close", resolve).on("error", resolve)
    output.on("error", resolve)
  })
  await forwarder.close()
  return forwarder.failure === undefined
}
