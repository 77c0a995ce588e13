/** Finds what the user typed in a prompt, among the context and the old messages that an editor puts around it. */
import { type Content, isTyped } from "@acp-lifetime/core/Content"
import type { Editor } from "./editors.ts"

type Blocks = ReadonlyArray<Content>

/** Whether the model would have nothing to read. */
export const isEmpty = (content: Blocks): boolean =>
  content.every((block) => block._tag === "Text" && (block.audience === "user" || block.text.trim() === ""))

/** The prompt with the editor's context marked as meant for the model alone, so that it is no part of a command line. */
export const withContextApart = (editor: Editor, content: Blocks): Blocks => {
  if (!editor.sendsContextAsText) return content
  const last = content.findLastIndex(isTyped)
  return content.map((block, index) => (index < last && isTyped(block) ? { ...block, audience: "assistant" } : block))
}

/**
 * Filters the prompts of one session, which must be passed in order. `wasCancelled` is called at the next prompt, to
 * learn whether this prompt was cancelled.
 */
export type ResendFilter = (content: Blocks, wasCancelled: () => boolean) => Blocks

/** Leaves out the cancelled messages that the editor sends again. Their context stays, as the model may have missed it. */
export const makeResendFilter = (editor: Editor): ResendFilter => {
  if (!editor.resendsCancelled) return (content) => content
  let earlier: { readonly texts: ReadonlyArray<string>; readonly wasCancelled: () => boolean } | undefined
  return (content, wasCancelled) => {
    const resent = earlier?.wasCancelled() ? earlier.texts : []
    const kept = resent.reduce((blocks, text) => {
      const index = blocks.findIndex((block) => isTyped(block) && block.text === text)
      return index < 0 ? blocks : blocks.toSpliced(index, 1)
    }, content)
    // The user's message comes last. If the last block was resent, there is no new message.
    const last = content.findLast(isTyped)
    const isNew = last === undefined || kept.includes(last)
    earlier = { texts: last && isNew ? [...resent, last.text] : resent, wasCancelled }
    return isNew ? kept : []
  }
}
