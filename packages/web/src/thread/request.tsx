/** The card of a request that waits for the user. It goes when the transcript no longer has the request. */
import type { Answer, Request, Session, Transcript } from "acp-lifetime/client"
import type { VNode } from "preact"
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks"
import { useAction } from "../hooks.ts"
import { ErrorLine } from "../parts.tsx"
import { PermissionView } from "./permission.tsx"
import { QuestionView } from "./question.tsx"
import type { Item, ToolCall } from "./types.ts"

interface Props {
  readonly session: Session
  readonly transcript: Transcript
  readonly request: Request
  readonly onShown: (card: HTMLElement) => void
  /** Runs before the card goes, since the focus would go with it. */
  readonly onAnswer: () => void
}

/** A card that has just taken another's place must not get the tap that was meant for that one. */
const armingMillis = 600

function callOf({ preamble, turns }: Transcript, { sessionId, callId, messageId }: Request): ToolCall | undefined {
  const sections = [preamble, ...turns]
  const subagent = sections.flatMap(({ subagents }) => subagents).find((each) => each.sessionId === sessionId)
  const asks = (item: Item): item is ToolCall =>
    item._tag === "ToolCall" && item.callId === callId && item.messageId === (messageId ?? item.messageId)
  return (subagent ?? sections.findLast(({ items }) => items.some(asks)))?.items.findLast(asks)
}

export function RequestCard({ session, transcript, request, onShown, onAnswer }: Props): VNode {
  const { run, isBusy, error } = useAction()
  const [isArmed, setArmed] = useState(false)
  useEffect(() => {
    const timer = setTimeout(() => setArmed(true), armingMillis)
    return () => clearTimeout(timer)
  }, [])
  const card = useRef<HTMLElement>(null)
  useLayoutEffect(() => {
    if (card.current) onShown(card.current)
  }, [])
  const answer = (given: Answer): void => {
    onAnswer()
    run(() => session.answer(request.requestId, given))
  }
  const others = transcript.requests.length - 1
  return (
    <section ref={card} class="request" aria-label="Waiting for your answer">
      <p class="eyebrow">
        {request.sessionId === transcript.sessionId ? "Waiting for you" : "A subagent is waiting for you"}
        {others > 0 && ` · ${others} more after this`}
      </p>
      <fieldset disabled={isBusy || !isArmed}>
        {request._tag === "PermissionAsked" ? (
          <PermissionView request={request} call={callOf(transcript, request)} answer={answer} />
        ) : (
          <QuestionView request={request} answer={answer} />
        )}
      </fieldset>
      <ErrorLine error={error} />
    </section>
  )
}
