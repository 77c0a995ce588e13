/** Ends the process. Leaving never stops a session's work, unless that work runs in this process. */
import { setImmediate } from "node:timers/promises"

const cleanUps: Array<() => unknown> = []
let exiting: Promise<never> | undefined
let interrupt = (): unknown => exit(130)
/** Why some output could not be written, as on a full disk. A reader that has gone did not want the rest. */
let lostOutput: string | undefined
let handedOver: Promise<unknown> | undefined

/** `cleanUp` runs before the process exits, after those that were added later. */
export const beforeExit = (cleanUp: () => unknown): void => void cleanUps.unshift(cleanUp)

/** A write to a pipe may still be under way, and `process.exit` would cut it short. */
const flush = (stream: NodeJS.WriteStream, text = ""): Promise<unknown> =>
  new Promise((resolve) => stream.write(text, resolve))

/** Only the first call counts. `message` goes to stderr. */
export const exit = (code: number, message?: string): Promise<never> =>
  (exiting ??= (async () => {
    // A terminal that has gone cannot be restored, which must not keep the client from being closed.
    for (const cleanUp of cleanUps) await Promise.allSettled([Promise.resolve().then(cleanUp)])
    await Promise.all([flush(process.stdout), flush(process.stderr, message)])
    // A stream emits its error just after the write's callback.
    await setImmediate()
    if (lostOutput === undefined) return process.exit(code)
    await flush(process.stderr, `acp-lifetime: error: The output could not be written. ${lostOutput}\n`)
    return process.exit(1)
  })())

/** Sets what the next Ctrl-C or SIGTERM does. Otherwise, and from the one after it, they only end this process. */
export function onInterrupt(handler: () => unknown): void {
  interrupt = () => {
    interrupt = () => exit(130)
    handler()
  }
}

/** Makes a hang-up wait until the host has the work, which would otherwise be lost while its agent starts. */
export const onHangUp = (handOver: Promise<unknown>): void => void (handedOver = Promise.allSettled([handOver]))

/** From now on signals are handled, and so is a reader that has gone. */
export function watchForHangUp(): void {
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => (exiting ? process.exit(130) : interrupt()))
  process.on("SIGHUP", () => Promise.resolve(handedOver).then(() => exit(129)))
  process.stdout.on("error", ({ code, message }: NodeJS.ErrnoException) => {
    if (code !== "EPIPE" && !process.stdout.isTTY) lostOutput ??= message
  })
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => exit(129))
}
