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
import type { Connect } from "./internal/bridge/connection.ts"
import { Relay } from "./internal/bridge/forwarder.ts"

export type { Connect, Connection, Ending, Receiver } from "./internal/bridge/connection.ts"

/** The editor's two pipes, and the way to the host. */
export interface Options {
  readonly input: Readable
  readonly output: Writable
  readonly connect: Connect
  /** Is told why a connection failed or ended. */
  readonly log?: ((line: string) => void) | undefined
}

/** Relays until the editor closes either pipe. Resolves with false if the last try to connect had failed. */
export async function run({ input, output, connect, log = () => {} }: Options): Promise<boolean> {
  const write = (line: string): void => {
    if (!output.write(`${line}\n`)) relay.connection?.pause()
  }
  const relay: Relay = new Relay(connect, write, log)
  output.on("drain", () => relay.connection?.resume())
  relay.connect()
  readLines(input, (line) => relay.fromEditor(line))
  await new Promise((resolve) => {
    input.on("end", resolve).on("close", resolve).on("error", resolve)
    output.on("error", resolve)
  })
  await relay.close()
  return relay.failure === undefined
}
