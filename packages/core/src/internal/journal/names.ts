/** The names of the records that every session may have. */

/** The name of a session's `TurnsRecord`. */
export const turnsName = "turns"

/** The name of the record that says which agent a session is on. `../agents/owners.ts` has its format. */
export const agentName = "agent"

/** The name of the record that has a session's caps. `Budgets` has its format. */
export const budgetName = "budget"
