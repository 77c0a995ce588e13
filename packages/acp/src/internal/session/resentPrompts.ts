/** Lets a client that has lost its connection send a prompt again without running the prompt twice. */
import * as Effect from "effect/Effect"
import { InvalidParams } from "../connection/errors.ts"

/** What a prompt's `_meta` says of its delivery. */
export interface Delivery {
  /** The client's id for the prompt. A prompt that repeats an earlier prompt's id gets the earlier prompt's answer. */
  readonly messageId?: string | undefined
  /** True if an earlier connection may have delivered this prompt. */
  readonly isRepeated?: boolean | undefined
}

/** Reads the delivery from a prompt's `_meta`. */
export const deliveryOf = (meta: Readonly<Record<string, unknown>> | null | undefined): Delivery => {
  const messageId = meta?.["acp-lifetime/messageId"]
  return {
    messageId: typeof messageId === "string" && messageId !== "" ? messageId : undefined,
    isRepeated: meta?.["acp-lifetime/repeated"] === true,
  }
}

/** The answer to a repeated command that is no turn, such as `/undo`. Nothing records whether it has run. */
export const refuseRepeat = (name: string): Effect.Effect<never, InvalidParams> =>
  Effect.fail(
    new InvalidParams({
      message: `the connection was lost, and it is not known whether /${name} took effect`,
      data: { reason: "repeated" },
    }),
  )
