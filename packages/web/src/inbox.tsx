/** All sessions of all agents, with those that wait first. */
import { reveal } from "@acp-lifetime/shared/reveal"
import { type Entry, InboxText } from "acp-lifetime/client"
import type { VNode } from "preact"
import { useEffect, useRef, useState } from "preact/hooks"
import { useNow, type Watched } from "./hooks.ts"
import { Badge, Blank, Failure, Icon, Loading } from "./parts.tsx"
import { newHref, threadHref } from "./route.ts"
import { agentName, baseName } from "./text/names.ts"

const rowsAtOnce = 50

const groups: Readonly<Record<Entry["state"], string>> = {
  waiting: "Needs you",
  running: "At work",
  stopping: "At work",
  background: "At work",
  unknown: "At work",
  paused: "Later",
  scheduled: "Later",
  idle: "At rest",
}

function Row({ entry, now, isOpen }: { readonly entry: Entry; readonly now: number; readonly isOpen: boolean }): VNode {
  const { status, detail, age, next, spent } = InboxText.describe(entry, now)
  const link = useRef<HTMLAnchorElement>(null)
  // When its thread closes and takes the focus with it, a keyboard goes on from this row.
  useEffect(() => {
    if (!isOpen) return undefined
    return () => {
      if (document.activeElement === document.body) link.current?.focus({ preventScroll: true })
    }
  }, [isOpen])
  return (
    <a ref={link} class={`row ${entry.state}`} href={threadHref(entry.sessionId)} aria-current={isOpen && "page"}>
      <bdi class="title">{entry.title ?? "Untitled session"}</bdi>
      <span class="age">{age}</span>
      {detail && <span class="detail">{reveal(detail)}</span>}
      <span class="facts">
        <Badge status={status} />{" "}
        {[next, baseName(entry.directory), agentName(entry.agent), spent].filter(Boolean).join(" · ")}
      </span>
    </a>
  )
}

function Rows({
  entries,
  openId,
}: {
  readonly entries: ReadonlyArray<Entry>
  readonly openId: string | undefined
}): VNode {
  const now = useNow()
  const [limit, setLimit] = useState(rowsAtOnce)
  // The rows are siblings, so that one keeps the focus when it moves to another group.
  const rows = entries.slice(0, limit).flatMap((entry, index) => {
    const [group, before] = [groups[entry.state], entries[index - 1]]
    const row = <Row key={entry.sessionId} entry={entry} now={now} isOpen={entry.sessionId === openId} />
    return before && groups[before.state] === group ? row : [<h2 key={group}>{group}</h2>, row]
  })
  return (
    <div class="scrolling rows">
      {rows}
      {entries.length > limit && (
        <button class="more" onClick={() => setLimit(limit + 4 * rowsAtOnce)}>
          Show more ({(entries.length - limit).toLocaleString()})
        </button>
      )}
    </div>
  )
}

export function Inbox(props: {
  readonly inbox: Watched<ReadonlyArray<Entry>>
  readonly openId: string | undefined
}): VNode {
  const { value: entries, error, retry } = props.inbox
  return (
    <nav class="inbox" aria-label="Sessions">
      <header class="bar">
        <img src="icon.svg" alt="" width={26} height={26} />
        <h1 class="titles">Inbox</h1>
        <a class="button" href={newHref} aria-label="New session">
          <Icon name="plus" /> New
        </a>
      </header>
      {error !== undefined ? (
        <Failure title="The sessions cannot be listed" error={error} retry={retry} />
      ) : entries === undefined ? (
        <Loading>Loading the sessions…</Loading>
      ) : entries.length === 0 ? (
        <Blank title="No sessions yet">
          <p>Start one in your editor, or in a terminal. It appears here at once.</p>
          <pre>acp-lifetime run --detach "Fix the tests"</pre>
        </Blank>
      ) : (
        <Rows entries={entries} openId={props.openId} />
      )}
    </nav>
  )
}
