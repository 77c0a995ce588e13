/** The box in which a message is typed. What it holds survives a reload. */
import type { VNode } from "preact"
import { useLayoutEffect, useRef } from "preact/hooks"
import { useDraft, writeDraft } from "./host/drafts.ts"

interface Props {
  /** The name under which the draft is kept. */
  readonly place: string
  readonly label: string
  readonly placeholder: string
  readonly isLocked: boolean
}

/** With a keyboard, Enter sends and Shift+Enter starts a line. A phone has no Shift+Enter, so its Enter starts a line. */
function submitOnEnter(event: KeyboardEvent): void {
  const sends = event.ctrlKey || event.metaKey || (!event.shiftKey && !matchMedia("(pointer: coarse)").matches)
  if (event.key !== "Enter" || event.isComposing || !sends) return
  event.preventDefault()
  ;(event.currentTarget as HTMLTextAreaElement).form?.requestSubmit()
}

export function MessageBox({ place, label, placeholder, isLocked }: Props): VNode {
  const { text } = useDraft(place)
  const box = useRef<HTMLTextAreaElement>(null)
  useLayoutEffect(() => {
    box.current?.style.removeProperty("height")
    if (text !== "") box.current?.style.setProperty("height", `${box.current.scrollHeight}px`)
  }, [text])
  return (
    <textarea
      ref={box}
      rows={1}
      dir="auto"
      aria-label={label}
      placeholder={placeholder}
      value={text}
      readOnly={isLocked}
      onInput={({ currentTarget }) => writeDraft(place, { text: currentTarget.value })}
      onKeyDown={submitOnEnter}
    />
  )
}
