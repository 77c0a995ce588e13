/** How a host and a client on one machine put the messages of `effect/rpc` on their socket. */
import * as RpcSerialization from "effect/rpc/RpcSerialization"
import { LineSplitter } from "./lineSplitter.ts"

/**
 * One JSON message on each line. Effect's own `ndjson` refuses a line of over 16 MiB, and copies an unfinished line at
 * each chunk, which takes seconds for a prompt with a large image.
 */
export const rpcLines: RpcSerialization.RpcSerialization["Service"] = {
  ...RpcSerialization.ndjson,
  makeUnsafe: () => {
    const decoder = new TextDecoder()
    const splitter = new LineSplitter()
    return {
      ...RpcSerialization.ndjson.makeUnsafe(),
      decode: (data) =>
        splitter
          .push(typeof data === "string" ? data : decoder.decode(data, { stream: true }))
          .map((line): unknown => JSON.parse(line)),
    }
  },
}
