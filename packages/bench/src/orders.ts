/** What the wrapped agent of the benchmark is told to do in a turn, and the text that this comes to. */
import { join } from "node:path"
import { prose } from "./prose.ts"

export const wrappedCommand = [process.execPath, join(import.meta.dirname, "wrappedProgram.ts")] as const

export interface Order {
  readonly seed: number
  /** Tool calls, and the least size of each one's output in bytes. */
  readonly calls?: number
  readonly output?: number
  /** Chunks of the reply, of about 100 characters each, and the time between them. */
  readonly chunks?: number
  readonly gapMillis?: number
}

export function* outputsOf({ seed, calls = 0, output = 0 }: Order): Generator<string> {
  for (let call = 0; call < calls; call++) {
    const block = prose(seed + call, Math.min(output, 4000))
    yield block.repeat(Math.ceil(output / Buffer.byteLength(block)))
  }
}

export const replyOf = ({ seed, chunks = 1 }: Order): Array<string> =>
  Array.from({ length: chunks }, (_, index) => prose(seed + index, 70))
