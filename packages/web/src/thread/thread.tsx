/** One session, live. */
import { type Client, type Entry, InboxText, type Session, type Transcript } from "acp-lifetime/client"
import type { VNode } from "preact"
import { useEffect, useState } from "preact/hooks"
import { useAction, useWatch } from "../hooks.ts"
import { Badge, Blank, ErrorLine, Failure, HostText, Icon, Loading, ViewHeader } from "../parts.tsx"
import { agentName, baseName } from "../text/names.ts"
import { Composer } from "./composer.tsx"
import { RequestCard } from "./request.tsx"
import { Directory } from "./toolCall.tsx"
import { TurnView } from "./turn.tsx"
import { savedPlace, useScroll } from "./useScroll.ts"

interface Props {
  readonly client: Client
  readonly sessionId: string
  /** The session's entry in the inbox, which knows of work between its turns. */
  readonly entry: Entry | undefined
  readonly isOnline: boolean
}

interface Open {
  readonly session: Session
  readonly transcript: Transcript
}

const turnsAtFirst = 12
const moreTurns = 50

/** Gives at most one transcript for each frame, and none while the page is hidden. `watch` skips to the latest. */
async function* follow(client: Client, sessionId: string, lastTurns: number, signal: AbortSignal): AsyncIterable<Open> {
  const session = await client.open(sessionId)
  for await (const transcript of session.watch({ signal, lastTurns })) {
    yield { session, transcript }
    await new Promise(requestAnimationFrame)
  }
}

function Paused({ session, transcript: { state } }: Open): VNode | null {
  const { run, isBusy, error } = useAction()
  if (state._tag !== "Paused") return null
  const time =
    state.until && new Date(state.until).toLocaleString([], { weekday: "short", hour: "numeric", minute: "2-digit" })
  return (
    <section class="request paused" aria-label="Paused">
      <p class="eyebrow">{time ? `Paused until ${time}` : "Paused"}</p>
      <p>
        <HostText text={state.message} />
      </p>
      {/* A lost launch needs the variables of a terminal or an editor, as the message says. */}
      {state.reason !== "launch" && (
        <div class="choices">
          <button class="primary" aria-disabled={isBusy} onClick={() => run(session.resume)}>
            Resume now
          </button>
        </div>
      )}
      <ErrorLine error={error} />
    </section>
  )
}

function Conversation(props: Open & { readonly isOnline: boolean; readonly showEarlier: () => void }): VNode {
  const { session, transcript, isOnline, showEarlier } = props
  const { preamble, turns, hasEarlierTurns, requests, state, goal } = transcript
  const [request] = requests
  const scroll = useScroll()
  return (
    <Directory.Provider value={session.directory}>
      {goal && (
        <p class="goal">
          <span class="verb">Goal, {goal.status}</span> <bdi>{goal.objective}</bdi>
        </p>
      )}
      <div class="scrolling" ref={scroll.ref} role="region" aria-label="Conversation" tabIndex={0}>
        <div class="column">
          {hasEarlierTurns && (
            <button
              class="more"
              onClick={() => {
                scroll.hold()
                showEarlier()
              }}
            >
              Show earlier turns
            </button>
          )}
          {preamble.items.length + preamble.subagents.length > 0 && <TurnView turn={preamble} />}
          {turns.map((turn) => (
            <TurnView key={turn.turnId} turn={turn} />
          ))}
          {turns.length === 0 && state._tag === "Idle" && (
            <Blank title="Nothing here yet">
              <p>Type a message below to begin.</p>
            </Blank>
          )}
          {state._tag === "Running" && (
            <p class="working">
              <Icon name="running" /> Working…
            </p>
          )}
          {request && (
            <RequestCard
              key={request.requestId}
              session={session}
              transcript={transcript}
              request={request}
              onShown={scroll.showStartOf}
              onAnswer={() => {
                scroll.ref.current?.focus()
                scroll.toEnd()
              }}
            />
          )}
          <Paused session={session} transcript={transcript} />
        </div>
      </div>
      {!scroll.isAtEnd && (
        <div class="jump">
          <button onClick={scroll.toEnd}>
            <Icon name="down" /> {request ? "Waiting for you" : "Latest"}
          </button>
        </div>
      )}
      <Composer session={session} transcript={transcript} isOnline={isOnline} onSend={scroll.toEnd} />
    </Directory.Provider>
  )
}

export function Thread({ client, sessionId, entry, isOnline }: Props): VNode {
  const [lastTurns, setLastTurns] = useState(() => savedPlace()?.lastTurns ?? turnsAtFirst)
  const { value: open, error, retry } = useWatch((signal) => follow(client, sessionId, lastTurns, signal), [lastTurns])
  const stopping = useAction()
  const session = open?.session
  // The host can free the session once the user has left it.
  useEffect(() => () => void session?.detach().catch(() => {}), [session === undefined])

  const known = entry ?? session
  const words = entry && InboxText.describe(entry, Date.now())
  const hasWork = (open && open.transcript.state._tag !== "Idle") || (entry && entry.state !== "idle")
  const detail = known && (
    <>
      <span role="status">{words && <Badge status={words.status} />}</span>{" "}
      {[baseName(known.directory), agentName(known.agent), words?.spent].filter(Boolean).join(" · ")}
    </>
  )
  return (
    <div class="view">
      <ViewHeader title={open?.transcript.title ?? known?.title ?? "Untitled session"} detail={detail}>
        {session && hasWork && (
          <button
            disabled={!isOnline}
            aria-disabled={stopping.isBusy}
            onClick={() => stopping.run(() => session.stop())}
          >
            <Icon name="stop" /> Stop
          </button>
        )}
      </ViewHeader>
      <ErrorLine error={stopping.error} />
      {error !== undefined ? (
        <Failure title="This session cannot be shown" error={error} retry={retry} />
      ) : open ? (
        <Conversation
          {...open}
          isOnline={isOnline}
          showEarlier={() => setLastTurns(open.transcript.turns.length + moreTurns)}
        />
      ) : (
        <Loading>Opening the session…</Loading>
      )}
    </div>
  )
}
