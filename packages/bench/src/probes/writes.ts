/**
 * Loaded into the host with `--import`. It counts flushes and the bytes written to files, and keeps both totals in
 * `writes.json` in the home directory. It wraps Node's binding, which every form of `node:fs` ends in.
 */
import { openSync } from "node:fs"
import { homedir } from "node:os"
import { join } from "node:path"

type Call = (...args: Array<unknown>) => unknown

const binding = (process as unknown as { binding(name: "fs"): Record<string, Call> }).binding("fs")
const writeString = binding.writeString as Call
const report = openSync(join(homedir(), "writes.json"), "w")
const totals = { flushes: 0, bytes: 0 }

const sizeOf = (data: unknown): number => Buffer.byteLength(data as string | Buffer)

const bytesOf: Record<string, (args: Array<unknown>) => number> = {
  writeBuffer: ([, data, , length]) => (typeof length === "number" ? length : sizeOf(data)),
  writeBuffers: ([, list]) => (list as Array<Buffer>).reduce((sum, data) => sum + sizeOf(data), 0),
  writeString: ([, text]) => sizeOf(text),
  writeFileUtf8: ([, text]) => sizeOf(text),
}

function observe(name: string, count: (args: Array<unknown>) => void): void {
  const original = binding[name] as Call
  binding[name] = (...args) => {
    count(args)
    // Every report has the same length, so a reader never gets only the start of one.
    writeString.call(binding, report, JSON.stringify(totals).padEnd(64), 0, "utf8", undefined, {})
    return original.apply(binding, args)
  }
}

for (const name of ["fsync", "fdatasync"]) observe(name, () => totals.flushes++)
for (const [name, size] of Object.entries(bytesOf)) observe(name, (args) => (totals.bytes += size(args)))
