/** Records one call of the model: its texts as they stream, and its other events. */
import * as Equal from "effect/Equal"
import type { Of, SessionEvent } from "@acp-lifetime/core/SessionEvent"
import type { Entry } from "./transcript.ts"
import type { Step } from "./types.ts"

/** The entries of a cycle as they are being written. */
export interface Draft {
  readonly entries: Array<Entry>
  /** The text that is streaming. The entry at `index` is its `TextStarted`, until its `TextEnded` replaces that. */
  text?: { readonly start: Of<"TextStarted">; readonly index: number; readonly chunks: Array<string> } | undefined
}

/** The end of the streaming text, if it were to end now. */
export const textSoFar = ({ start, chunks }: NonNullable<Draft["text"]>): Of<"TextEnded"> => ({
  ...start,
  _tag: "TextEnded",
  text: chunks.join(""),
})

/** Begins a step in the draft. `publish` is told of each event. */
export const beginStep = (
  draft: Draft,
  message: { readonly sessionId: string; readonly messageId: string },
  publish: (event: SessionEvent) => void,
): Step => {
  const { entries } = draft
  const { messageId } = message
  const first = entries.length
  let isOver = false

  const record: Step["record"] = (event) => {
    if (isOver) return
    entries.push(event)
    publish(event)
  }

  const endText = (): void => {
    if (isOver || !draft.text) return
    const ended = textSoFar(draft.text)
    entries[draft.text.index] = ended
    draft.text = undefined
    publish(ended)
  }

  record({ _tag: "StepStarted", ...message })
  return {
    messageId,
    record,
    endText,
    write: (kind, text, native) => {
      if (isOver || text === "") return
      if (draft.text?.start.kind !== kind || !Equal.equals(draft.text.start.native, native)) {
        endText()
        const index = entries.length
        const partId = `${messageId}.${index - first}`
        const start = { _tag: "TextStarted", ...message, partId, kind, ...(native && { native }) } as const
        draft.text = { start, index, chunks: [] }
        record(start)
      }
      draft.text.chunks.push(text)
      publish({ ...draft.text.start, _tag: "TextDelta", text })
    },
    memo: (value) => {
      if (!isOver) entries.push({ _tag: "Memo", messageId, value })
    },
    end: (spent) => {
      endText()
      record({ _tag: "StepEnded", ...message, ...spent })
      isOver = true
    },
  }
}
