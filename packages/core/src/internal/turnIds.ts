/** The ids that the library gives to turns that no host named. */

/** Begins the id of a wake. A history skips turns with this prefix, which a steer into a wake would leave there. */
export const wakePrefix = "wake:"

/** Begins the id of a prompt that another client of the backend sent without a turn id. */
export const unnamedPrefix = "at:"

/** Whether a turn id has one of the forms that the library keeps for itself. */
export const isReserved = (turnId: string): boolean => turnId.startsWith(wakePrefix) || turnId.startsWith(unnamedPrefix)
