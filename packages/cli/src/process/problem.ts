import { Backend } from "@acp-lifetime/core"

/** An error that the command shows to the user, as one line with the cause and the remedy. */
export type Problem = Backend.BackendError

export const problem = (message: string): Problem => new Backend.BackendError({ reason: "unavailable", message })
