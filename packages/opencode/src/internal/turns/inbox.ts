/** Adds inputs to a session's inbox, withdraws them, and runs a cycle that leaves them unread. */
import { hash } from "node:crypto"
import type { Backend } from "@acp-lifetime/core"
import { makeKeyedLock } from "@acp-lifetime/shared/keyedLock"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { type Api, longestId } from "../transport/api.ts"
import { toPrompt } from "./prompt.ts"
import { type Call, ignoreNotFound } from "../transport/http.ts"
import { opaqueLinks, opaqueNotes } from "./binary.ts"
import { firstUndone, tag } from "../sessions/stored.ts"
import type * as Wire from "../transport/wire.ts"

/** With `skillId`, the model reads that skill before the input. */
type Admission = Backend.Admission & { readonly skillId?: string }

/** The operations on a session's inbox. */
export interface Inbox extends Pick<Backend.Backend["Service"], "withdraw"> {
  readonly admit: (admission: Admission) => Call
  /** While this lock is held, the process admits and withdraws no input. The methods below do not take the lock. */
  readonly lock: (sessionId: string) => <A, E>(effect: Effect.Effect<A, E>) => Effect.Effect<A, E>
  /**
   * Puts text for the model alone in the inbox without starting a cycle, which is called parking it. The model reads
   * the text along with the next input.
   */
  readonly parkContext: (admission: Omit<Backend.Admission, "content">, context: ReadonlyArray<string>) => Call
  readonly cancel: (sessionId: string, itemId: string) => Call
  /**
   * Makes the session's undos final. A prompt would do that too, but would also drop the text that has been parked
   * since the undo.
   */
  readonly commitUndos: (sessionId: string) => Call
  /** Clears a staged revert, if any, which always runs a cycle. Parked inputs are kept out of that cycle. */
  readonly runEmptyCycle: (sessionId: string) => Call
}

/** Do not change how this id is derived: a prompt that is retried after an upgrade would become a second message. */
export const inputId = (sessionId: string, messageId: string): string =>
  `msg_${hash("sha256", JSON.stringify([sessionId, messageId])).slice(0, 32)}`

/** The id of the message that holds an input's text for the model alone. */
export const contextId = (id: string): string => `${id}_context`

/** Whether the server could have a message with this id. */
export const isMessageId = (id: string): boolean => id.startsWith("msg_") && id.length <= longestId

/** Builds the port's `admit` and `withdraw`, and the operations that other parts share. */
export const makeInbox = Effect.fnUntraced(function* (api: Api): Effect.fn.Return<Inbox, never, Scope.Scope> {
  const locked = yield* makeKeyedLock

  const cancel: Inbox["cancel"] = (sessionId, itemId) =>
    isMessageId(itemId) ? ignoreNotFound(api.act("DELETE", sessionId, ["inbox", itemId])) : Effect.void

  const commitUndos = Effect.fnUntraced(function* (sessionId: string) {
    if (firstUndone(yield* api.session(sessionId)) === undefined) return
    yield* api.act("POST", sessionId, ["revert", "commit"], { repeatable: true })
  })

  const parkContext: Inbox["parkContext"] = ({ sessionId, inputId, turnId }, context) =>
    context.length === 0
      ? Effect.void
      : api.act("POST", sessionId, ["synthetic"], {
          body: {
            id: contextId(inputId),
            text: context.join("\n"),
            description: "ACP embedded context",
            metadata: tag(turnId),
            delivery: "steer",
            resume: false,
          },
          repeatable: true,
        })

  // Only the server knows which files it can read. It names the first that it cannot, and admits nothing.
  const prompt = (admission: Admission, unreadable: ReadonlyArray<string>): Call => {
    const { text, files } = toPrompt(admission.content, unreadable)
    const metadata = tag(admission.turnId, admission.command)
    const skills = admission.skillId === undefined ? undefined : [{ id: admission.skillId }]
    // `delivery: "steer"` is OpenCode's own term. Every prompt is sent with it, whether or not it steers a running turn.
    const body = { id: admission.inputId, text, files, skills, metadata, delivery: "steer" }
    return Effect.catch(api.act("POST", admission.sessionId, ["prompt"], { body }), (error) => {
      const file = files.find(({ uri }) => uri.startsWith("file:") && error.message.endsWith(uri))
      return error.reason === "invalid" && file ? prompt(admission, [...unreadable, file.uri]) : Effect.fail(error)
    })
  }

  const admit = Effect.fnUntraced(function* (admission: Admission) {
    const context = [...toPrompt(admission.content).context, ...opaqueNotes(admission.content)]
    if (context.length > 0) yield* commitUndos(admission.sessionId)
    yield* parkContext(admission, context)
    yield* Effect.tapError(prompt(admission, yield* opaqueLinks(admission.content)), ({ reason }) =>
      context.length === 0 || reason === "uncertain"
        ? Effect.void
        : Effect.ignore(cancel(admission.sessionId, contextId(admission.inputId))),
    )
  })

  const parkAgain = (sessionId: string, { id, type, payload, delivery }: Wire.InboxItem): Call => {
    const files = payload.files?.map(({ mime, data, name, description }) => ({
      uri: `data:${mime};base64,${data}`,
      name,
      description,
    }))
    const body = { ...payload, id, files, delivery, resume: false }
    return api.act("POST", sessionId, [type === "user" ? "prompt" : "synthetic"], { body, repeatable: true })
  }

  const runEmptyCycle = Effect.fnUntraced(function* (sessionId: string) {
    const clear = api.act("DELETE", sessionId, ["revert"], { repeatable: false })
    const parked = (yield* api.inbox(sessionId)).filter(({ type }) => type === "user" || type === "synthetic")
    // An input of a running session is not parked: it is about to be read.
    if (parked.length === 0 || (yield* api.active).has(sessionId)) return yield* clear
    yield* Effect.forEach(parked, ({ id }) => cancel(sessionId, id)).pipe(
      Effect.andThen(clear),
      // Another client's prompt may join the cycle and keep it running.
      Effect.andThen(Effect.timeoutOption(api.wait(sessionId), "5 seconds")),
      Effect.ensuring(
        Effect.forEach(parked, (item) => parkAgain(sessionId, item)).pipe(
          Effect.timeout("5 seconds"),
          Effect.catch((error) => Effect.logWarning(`Could not put back a parked input: ${error.message}`)),
        ),
      ),
    )
  })

  return {
    lock: (sessionId) => (effect) => locked(sessionId, effect),
    parkContext,
    cancel,
    commitUndos,
    runEmptyCycle,
    admit: (admission) => locked(admission.sessionId, admit(admission)),
    withdraw: (sessionId, id) =>
      locked(sessionId, Effect.andThen(cancel(sessionId, id), cancel(sessionId, contextId(id)))),
  }
})
