/**
 * Splits text into lines, for transports that carry one JSON message a line. `node:readline` does not fit, because it
 * also breaks a line at U+2028, which JSON allows inside a string. A bridge loads this file, so it must not import Effect.
 */
import type { Readable } from "node:stream"

/** Joins chunks of text, and splits them at each line feed. */
export class LineSplitter {
  #unfinished = ""

  /** The length of the line whose end has not arrived yet. */
  get unfinishedLength(): number {
    return this.#unfinished.length
  }

  /** Adds a chunk, and returns the lines that it completes. */
  push(chunk: string): Array<string> {
    const lines = chunk.split("\n")
    lines[0] = this.#unfinished + lines[0]
    this.#unfinished = lines.pop() ?? ""
    return lines
  }

  /** Removes and returns the line whose end has not arrived yet. */
  takeUnfinished(): string {
    const line = this.#unfinished
    this.#unfinished = ""
    return line
  }
}

/** Calls `onLine` with each line of a stream, trimmed. Blank lines are skipped. */
export function readLines(stream: Readable, onLine: (line: string) => void): void {
  const splitter = new LineSplitter()
  stream.setEncoding("utf8").on("data", (chunk: string) => {
    for (const line of splitter.push(chunk)) if (line.trim() !== "") onLine(line.trim())
  })
}
