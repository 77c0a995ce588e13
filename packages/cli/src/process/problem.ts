import { Backend } from "@acp-lifetime/core"

/** Why there is no server to talk to: one line with the cause and the remedy. */
export type Problem = Backend.BackendError

export const problem = (message: string): Problem => new Backend.BackendError({ reason: "unavailable", message })
