/** Fork and rollback for the client: `_session/rewind`, and the commands for editors with no such controls. */
import { Content, type History, type Turn } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Random from "effect/Random"
import type { Command } from "./catalog.ts"
import type { AgentError } from "./errors.ts"
import type { OpenSession } from "./session.ts"

type HistoryService = History.History["Service"]
/** The result of `_session/rewind`. */
export type Rewound = { rewound: true } | { rewound: false; reason: "busy" | "backgroundWork" | "providerRefused" }

const excerptLength = 60

/** Shows a message of the agent's own. It is not stored, and the model never reads it. */
export const say = Effect.fnUntraced(function* ({ presenter, turns }: OpenSession, text: string) {
  const messageId = `reply_${Math.abs(yield* Random.nextInt).toString(36)}`
  yield* presenter.show({
    _tag: "TextDelta",
    sessionId: turns.info.id,
    messageId,
    partId: messageId,
    kind: "text",
    text,
  })
})

/** Shows the answer of a registered command that responds at once. */
export const respond = (
  session: OpenSession,
  handler: NonNullable<Command["respond"]>,
  { command, content }: Turn.Request,
  commands: ReadonlyArray<Command>,
): Effect.Effect<void> =>
  handler(
    { sessionId: session.turns.info.id, text: command?.text ?? "", attachments: Content.from(content) },
    { commands: commands.map((each) => ({ name: each.name, respondsAtOnce: !!(each.respond ?? each.builtIn) })) },
  ).pipe(Effect.flatMap((text) => say(session, `${text}\n\n`)))

const rollBack = Effect.fnUntraced(function* (
  history: HistoryService,
  sessionId: string,
  at: History.Cut,
  open?: OpenSession,
) {
  const { removed } = yield* history.rollback(sessionId, at)
  if (open) yield* open.presenter.show({ _tag: "RolledBack", turnIds: removed.map(({ turnId }) => turnId) })
  return removed
})

/** Handles `_session/rewind`. `open` is the session, if this client has it open. */
export const rewind = (
  history: HistoryService,
  { sessionId, cursorId }: { readonly sessionId: string; readonly cursorId: string },
  open: OpenSession | undefined,
): Effect.Effect<Rewound, AgentError> =>
  rollBack(history, sessionId, { before: cursorId }, open).pipe(
    Effect.as<Rewound>({ rewound: true }),
    Effect.catch((error) => {
      const refused = (reason: Extract<Rewound, { rewound: false }>["reason"]) =>
        Effect.succeed<Rewound>({ rewound: false, reason })
      if (error._tag === "Busy") return refused(error.reason === "background" ? "backgroundWork" : "busy")
      if (error.reason === "busy") return refused("busy")
      // After any other error the history may have been cut, or the request was wrong.
      return error.reason === "failed" ? refused("providerRefused") : Effect.fail(error)
    }),
  )

const excerpt = ({ content }: History.Entry): string => {
  const text = Content.textOf(content).trim().replaceAll(/\s+/g, " ")
  const start = Array.from(text.slice(0, 2 * excerptLength))
    .slice(0, excerptLength)
    .join("")
  return `- ${start || "(no text)"}${start.length < text.length ? "…" : ""}`
}

const undo = (history: HistoryService, session: OpenSession, text: string): Effect.Effect<string> => {
  const count = text.normalize("NFKC") || "1"
  const last = /^\d+$/.test(count) ? Number(count) : 0
  if (last < 1) return Effect.succeed("Nothing was undone. `/undo` takes a number of turns, as in `/undo 2`.")
  return Effect.match(rollBack(history, session.turns.info.id, { last }, session), {
    onFailure: ({ message }) => `Could not undo. ${message}`,
    onSuccess: (removed) =>
      [
        `Undid the last ${removed.length === 1 ? "turn" : `${removed.length} turns`}:`,
        removed.map(excerpt).join("\n"),
        "The model no longer sees that part of the conversation. Files were not changed.",
      ].join("\n\n"),
  })
}

const fork = (history: HistoryService, session: OpenSession, text: string): Effect.Effect<string> =>
  text === ""
    ? Effect.match(history.fork(session.turns.info.id), {
        onFailure: ({ message }) => `Could not fork. ${message}`,
        onSuccess: ({ id, title }) =>
          `Forked into the session \`${id}\`${title ? ` (${title})` : ""}. Open it from your editor's list of sessions.`,
      })
    : Effect.succeed("Nothing was forked. `/fork` takes no arguments.")

/** Runs `/undo` or `/fork`, and says what it did or why it could not. */
export const run = (
  history: HistoryService,
  session: OpenSession,
  name: "undo" | "fork",
  text: string,
): Effect.Effect<void> =>
  Effect.flatMap((name === "undo" ? undo : fork)(history, session, text), (reply) => say(session, reply))
