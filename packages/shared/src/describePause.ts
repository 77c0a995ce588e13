/** The words in which a thread and `/status` tell of a pause. */

/** A time in the local zone, as in "Jan 2, 17:05 UTC". It has the date, so it stays true in a thread that is read later. */
export const formatMoment = (at: number): string =>
  new Intl.DateTimeFormat("en-US", {
    month: "short",
    day: "numeric",
    hour: "2-digit",
    minute: "2-digit",
    hourCycle: "h23",
    timeZoneName: "short",
  }).format(at)

/** Says until when a session is paused, and why. */
export const describePause = ({
  message,
  until,
}: {
  readonly message: string
  readonly until?: number | undefined
}): string => `Paused until ${until === undefined ? "you resume it or send a prompt" : formatMoment(until)}. ${message}`

/** A wait for a retry that is shorter than this is over before the user would wonder. */
const longRetryMillis = 30_000

interface Retry {
  readonly at: number
  readonly isTimeUnknown?: boolean | undefined
  readonly failure: { readonly message: string }
}

/** Says until when an agent waits before it tries again by itself, and why. It gives `undefined` for a short wait. */
export function describeLongRetry({ at, isTimeUnknown, failure }: Retry, now: number): string | undefined {
  if (isTimeUnknown) return `The agent waits to try again, and does not say how long. ${failure.message}`
  if (at - now < longRetryMillis) return undefined
  return `The agent waits until ${formatMoment(at)} to try again. ${failure.message}`
}
