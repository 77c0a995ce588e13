/** The message that makes the model go on after a usage limit. No user has typed it, so a thread shows a remark in its place. */
import * as Content from "../Content.ts"

const text =
  "A usage limit interrupted your work on my last request. Continue from where you stopped, and do not repeat what is done."

/** What the model is sent in place of a message that it has read already. */
export const continuation: ReadonlyArray<Content.Content> = Content.from(text)

/** Recognises that message also in a backend's history. */
export const isContinuation = (content: ReadonlyArray<Content.Content>): boolean => Content.textOf(content) === text

export const continuationRemark = "Trying again. The model was told to continue."
