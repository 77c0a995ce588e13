/** Ends the process. Leaving never stops a session's work, unless that work runs in this process. */

const cleanUps: Array<() => unknown> = []
let exiting: Promise<never> | undefined
let interrupt = (): unknown => exit(130)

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
    return process.exit(code)
  })())

/** Sets what the next Ctrl-C or SIGTERM does. Otherwise, and from the one after it, they only end this process. */
export function onInterrupt(handler: () => unknown): void {
  interrupt = () => {
    interrupt = () => exit(130)
    handler()
  }
}

/** From now on signals are handled, and so is a reader that has gone. */
export function watchForHangUp(): void {
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => (exiting ? process.exit(130) : interrupt()))
  process.on("SIGHUP", () => exit(129))
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => exit(129))
}
