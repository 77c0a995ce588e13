/** Keeps the host's log within its size. The log file is the host's standard error. */
import { copyFileSync, fstatSync, ftruncateSync, writeSync } from "node:fs"

const logBytes = 1024 * 1024

/** Appends to the log that is open as `descriptor`. A full log's lines first move to a second file, whose name ends in `.1`. */
export function appendToLog(file: string, descriptor: number, text: string | Uint8Array): void {
  const bytes = Buffer.from(text).subarray(-logBytes)
  try {
    if (fstatSync(descriptor).size + bytes.length > logBytes) {
      try {
        copyFileSync(file, `${file}.1`)
      } finally {
        ftruncateSync(descriptor)
      }
    }
    writeSync(descriptor, bytes)
  } catch {
    // On a full disk the lines are lost, and the host goes on.
  }
}

/** Sends all that this process writes to its standard error through `appendToLog`, an agent's own lines included. */
export function boundStandardError(file: string): void {
  process.stderr._write = (chunk: Uint8Array, _encoding, done) => {
    appendToLog(file, process.stderr.fd, chunk)
    done()
  }
}
