/** A stop that the user asked for. */
export type UserIntent = "cancel" | "request-cancel" | "close" | "delete"
