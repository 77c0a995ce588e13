/** What the user has typed. It is kept until the host has accepted it, and is never sent twice. */
import { ClientError, type Session } from "acp-lifetime/client"
import { useLayoutEffect, useReducer } from "preact/hooks"
import { load, save } from "./storage.ts"

export type Verb = "send" | "steerOrSubmit"

/** The turn that was running when a message was sent, and how many prompts it had by then. */
export interface Joined {
  readonly turnId: string
  readonly prompts: number
}

export interface Draft {
  readonly text: string
  /** It is set while the host may have the message. Sending the draft again then repeats this very call. */
  readonly attempt?:
    | { readonly messageId: string; readonly verb: Verb; readonly joined?: Joined | undefined }
    | undefined
}

const keyOf = (place: string): string => `acp-lifetime.1.draft.${place}`
const listeners = new Set<() => void>()

const readDraft = (place: string): Draft => JSON.parse(load(keyOf(place)) ?? '{"text":""}') as Draft

/** `place` is a session's id, or another name for where the text was typed. */
export function writeDraft(place: string, draft: Draft): void {
  save(keyOf(place), draft.text === "" ? undefined : JSON.stringify(draft))
  for (const listener of listeners) listener()
}

export function useDraft(place: string): Draft {
  const [, redraw] = useReducer<number, void>((count) => count + 1, 0)
  useLayoutEffect(() => {
    const listener = (): void => redraw()
    listeners.add(listener)
    addEventListener("storage", listener)
    return () => {
      listeners.delete(listener)
      removeEventListener("storage", listener)
    }
  }, [])
  return readDraft(place)
}

/** `crypto.randomUUID` is missing from a page that came over plain HTTP. */
const newId = (): string => `page-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`

const isUncertain = (error: unknown): boolean =>
  !(error instanceof ClientError) || ["uncertain", "unauthorized", "closed"].includes(error.reason)

/** Sends a session's draft. It gives the text of a command that has answered at once. */
export async function sendDraft(session: Session, verb: Verb, joined?: Joined): Promise<string | undefined> {
  const { text, attempt = { messageId: newId(), verb, joined } } = readDraft(session.id)
  const replaceWith = (draft: Draft): void => {
    if (readDraft(session.id).attempt?.messageId === attempt.messageId) writeDraft(session.id, draft)
  }
  writeDraft(session.id, { text, attempt })
  const content = text.trim()
  const call = (): Promise<Awaited<ReturnType<Session[Verb]>>> =>
    session[attempt.verb]({ content, messageId: attempt.messageId })
  try {
    const sent = await call().catch((error: unknown) => {
      // A command that answers at once, such as /undo, is no turn, so its id does not keep it from running twice.
      if (!isUncertain(error) || content.startsWith("/")) throw error
      return call()
    })
    replaceWith({ text: "" })
    return sent._tag === "Answered" ? sent.text : undefined
  } catch (error) {
    if (!isUncertain(error)) replaceWith({ text })
    throw error
  }
}
