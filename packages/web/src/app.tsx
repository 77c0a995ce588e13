/** The whole page: the way in, and then the inbox beside a thread. A narrow screen shows one of the two. */
import { messageOf } from "@acp-lifetime/shared/messageOf"
import type { Client } from "acp-lifetime/client"
import type { ComponentChildren, VNode } from "preact"
import { useEffect, useErrorBoundary } from "preact/hooks"
import { useWatch } from "./hooks.ts"
import { useHost } from "./host/useHost.ts"
import { Inbox } from "./inbox.tsx"
import { NewSession } from "./newSession.tsx"
import { Blank } from "./parts.tsx"
import { inboxHref, useRoute } from "./route.ts"
import { Thread } from "./thread/thread.tsx"

const productName = "acp-lifetime"

function Sessions({ client, isOnline }: { readonly client: Client; readonly isOnline: boolean }): VNode {
  const route = useRoute()
  const inbox = useWatch((signal) => client.watch({ signal }), [])
  const openId = route._tag === "Thread" ? route.sessionId : undefined
  const waiting = inbox.value?.filter(({ state }) => state === "waiting").length ?? 0
  const summary =
    waiting === 0
      ? "Nothing waits for you"
      : waiting === 1
        ? "1 session waits for you"
        : `${waiting} sessions wait for you`
  useEffect(() => {
    document.title = waiting > 0 ? `(${waiting}) ${productName}` : productName
    return () => void (document.title = productName)
  }, [waiting])

  return (
    <main class={route._tag === "Inbox" ? "shell at-inbox" : "shell"}>
      <div class="banner" role="status">
        {isOnline ? (
          <span class="unseen">{inbox.value && summary}</span>
        ) : (
          <p>
            <span>
              <strong>Offline.</strong> Reconnecting, and keeping what you type.
            </span>
            <button onClick={client.reconnect}>Try now</button>
          </p>
        )}
      </div>
      <Inbox inbox={inbox} openId={openId} />
      {openId !== undefined ? (
        <Thread
          key={openId}
          client={client}
          sessionId={openId}
          entry={inbox.value?.find(({ sessionId }) => sessionId === openId)}
          isOnline={isOnline}
        />
      ) : route._tag === "New" ? (
        <NewSession client={client} />
      ) : (
        <div class="view">
          <Blank title={summary}>
            <p>Choose a session in the inbox, or start a new one.</p>
          </Blank>
        </div>
      )}
    </main>
  )
}

const Welcome = ({ title, children }: { readonly title: string; readonly children?: ComponentChildren }): VNode => (
  <main class="blank welcome" aria-live="polite">
    <img src="icon.svg" alt="" width={48} height={48} />
    <h1>{title}</h1>
    {children}
  </main>
)

export function App(): VNode {
  const host = useHost()
  const [fault, tryAgain]: [unknown, () => void] = useErrorBoundary()
  if (fault !== undefined) {
    const leave = (): void => {
      location.hash = inboxHref
      tryAgain()
    }
    return (
      <Welcome title="The page could not draw this">
        <p>{messageOf(fault)}</p>
        <p>
          Your sessions are not affected, and <code>acp-lifetime log</code> shows one in a terminal.
        </p>
        <button onClick={leave}>Go to the inbox</button>
      </Welcome>
    )
  }
  switch (host._tag) {
    case "Connected":
      return <Sessions client={host.client} isOnline={host.isOnline} />
    case "Connecting":
      return <Welcome title="Connecting…" />
    case "Unreachable":
      return (
        <Welcome title="The host does not answer">
          <p>This page keeps trying. Check your network, or start the host on your computer:</p>
          <pre>acp-lifetime web</pre>
        </Welcome>
      )
    case "Unpaired":
      return (
        <Welcome title="Pair this browser">
          <p>{host.reason} Run this on your computer, and open the link or scan the code that it prints:</p>
          <pre>acp-lifetime web</pre>
        </Welcome>
      )
  }
}
