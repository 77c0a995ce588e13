import { BackendError } from "@acp-lifetime/core/Backend"

/** A failure to start or reach the server, as one line with the cause and the remedy. */
export type Problem = BackendError

/** Makes a `Problem`. */
export const problem = (message: string): Problem => new BackendError({ reason: "unavailable", message })
