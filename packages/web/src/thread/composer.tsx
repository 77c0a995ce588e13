/** The foot of a thread: the queue, and the form that sends or steers. */
import type { Session, Transcript } from "acp-lifetime/client"
import type { VNode } from "preact"
import { useEffect, useState } from "preact/hooks"
import { useAction } from "../hooks.ts"
import { type Draft, sendDraft, useDraft, type Verb, writeDraft } from "../host/drafts.ts"
import { MessageBox } from "../messageBox.tsx"
import { ErrorLine, Icon } from "../parts.tsx"
import { Markdown } from "../text/markdown.tsx"
import { promptText } from "./turn.tsx"

interface Props {
  readonly session: Session
  readonly transcript: Transcript
  readonly isOnline: boolean
  readonly onSend: () => void
}

function Queue({ session, transcript: { queue } }: Pick<Props, "session" | "transcript">): VNode {
  const { run, error } = useAction()
  return (
    <>
      <ol class="queue" aria-label="Queue">
        {queue.map(({ turnId, request }) => (
          <li key={turnId}>
            <span class="verb">Queued</span>
            <bdi>{promptText(request)}</bdi>
            <button
              class="quiet"
              aria-label={`Drop ${promptText(request).slice(0, 80)}`}
              onClick={() => run(() => session.queue.cancel(turnId))}
            >
              Drop
            </button>
          </li>
        ))}
      </ol>
      <ErrorLine error={error} />
    </>
  )
}

const promptsIn = ({ turns }: Transcript, turnId: string): Array<string> =>
  (turns.find((turn) => turn.turnId === turnId)?.items ?? []).flatMap((item) =>
    item._tag === "Prompt" ? promptText(item) : [],
  )

/** A turn has the id of its message. A steer has not, so it is known by its text among the turn's later prompts. */
function isIn(transcript: Transcript, { text, attempt }: Draft): boolean {
  if (!attempt) return false
  const { messageId, joined } = attempt
  if ([...transcript.turns, ...transcript.queue].some(({ turnId }) => turnId === messageId)) return true
  return joined !== undefined && promptsIn(transcript, joined.turnId).includes(text.trim(), joined.prompts)
}

export function Composer({ session, transcript, isOnline, onSend }: Props): VNode {
  const { state, queue } = transcript
  const { text, attempt } = useDraft(session.id)
  const { run, isBusy, error } = useAction()
  const [reply, setReply] = useState<string>()
  const isWorking = state._tag === "Running" || state._tag === "Waiting"
  const isEmpty = text.trim() === ""

  // After a reload, the transcript is the only word that a message has arrived.
  const hasArrived = !isBusy && isIn(transcript, { text, attempt })
  useEffect(() => {
    if (hasArrived) writeDraft(session.id, { text: "" })
  }, [hasArrived])

  function send(verb: Verb): void {
    if (isEmpty) return
    onSend()
    const joined =
      verb === "steerOrSubmit" && isWorking
        ? { turnId: state.turnId, prompts: promptsIn(transcript, state.turnId).length }
        : undefined
    run(async () => setReply(await sendDraft(session, verb, joined)))
  }

  return (
    <div class="foot">
      {queue.length > 0 && <Queue session={session} transcript={transcript} />}
      {reply && (
        <div class="reply" role="status" tabIndex={0}>
          <Markdown text={reply} />
          <button class="quiet" aria-label="Close the command's reply" onClick={() => setReply(undefined)}>
            <Icon name="failed" />
          </button>
        </div>
      )}
      <ErrorLine error={error} />
      {isBusy && !isOnline && (
        <p class="note" role="status">
          This is sent as soon as the host is back.
        </p>
      )}
      {attempt && !isBusy && !hasArrived && (
        <p class="note">The host has not confirmed this message. Check the thread, or send it again.</p>
      )}
      <form
        class="composer"
        onSubmit={(event) => {
          event.preventDefault()
          send("send")
        }}
      >
        <MessageBox
          place={session.id}
          label="Message"
          placeholder={isWorking ? "Steer or queue…" : "Reply…"}
          isLocked={isBusy}
        />
        <div class="verbs">
          {isWorking && !text.trimStart().startsWith("/") && (
            <button
              type="button"
              title="Add to the running turn"
              aria-disabled={isEmpty || isBusy}
              onClick={() => send("steerOrSubmit")}
            >
              Steer
            </button>
          )}
          <button
            class="primary"
            title={isWorking ? "Send after the running turn" : undefined}
            aria-disabled={isEmpty || isBusy}
          >
            {isWorking ? "Queue" : "Send"}
          </button>
        </div>
      </form>
    </div>
  )
}
