/** What the agent answers without a turn: `_session/rewind`, and messages of its own. */
import type { History } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type { AgentError } from "../connection/errors.ts"
import type { OpenSession } from "./openSession.ts"

type HistoryService = History.History["Service"]
/** The result of `_session/rewind`. */
export type Rewound = { rewound: true } | { rewound: false; reason: "busy" | "backgroundWork" | "providerRefused" }

/** Shows a message of the agent's own. It is not stored, and the model never reads it. */
export const say = Effect.fnUntraced(function* ({ presenter, attachment }: OpenSession, text: string) {
  const messageId = `reply_${Math.abs(yield* Random.nextInt).toString(36)}`
  yield* presenter.show({
    _tag: "TextDelta",
    sessionId: attachment.info.id,
    messageId,
    partId: messageId,
    kind: "text",
    text,
  })
})

/** Handles `_session/rewind`. `open` is the session, if this client has it open. */
export const rewind = (
  history: HistoryService,
  { sessionId, cursorId }: { readonly sessionId: string; readonly cursorId: string },
  open: OpenSession | undefined,
): Effect.Effect<Rewound, AgentError> =>
  history.rollback(sessionId, { before: cursorId }, { withKept: false }).pipe(
    // The client is shown the session's `RolledBack` before it gets the answer.
    Effect.tap(open?.attachment.caughtUp ?? Effect.void),
    Effect.as<Rewound>({ rewound: true }),
    Effect.catch((error) => {
      const refused = (reason: Extract<Rewound, { rewound: false }>["reason"]) =>
        Effect.succeed<Rewound>({ rewound: false, reason })
      if (error._tag === "Busy") return refused(error.reason === "background" ? "backgroundWork" : "busy")
      if (error._tag === "FilesEdited") return refused("providerRefused")
      if (error.reason === "busy") return refused("busy")
      // After any other error the history may have been cut, or the request was wrong.
      return error.reason === "failed" ? refused("providerRefused") : Effect.fail(error)
    }),
  )
