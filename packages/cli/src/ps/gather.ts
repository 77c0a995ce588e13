/** Finds the user's sessions without starting a host: from the hosts that run, and otherwise from the inbox's file. */
import { join } from "node:path"
import { hostDirectory } from "@acp-lifetime/bridge/local/files"
import { type RunningHost, statusOfHosts } from "@acp-lifetime/bridge/local/hosts"
import type { Entry } from "@acp-lifetime/host/InboxEntry"
import * as InboxFile from "@acp-lifetime/host/InboxFile"
import { compare } from "@acp-lifetime/host/InboxText"

/** An entry, with the kind of its host. Only a host of the first release can be `listening`. */
export type Listed = Entry & { readonly host: "background" | "listening" }

/** What is known of the user's sessions. */
export interface Gathered {
  readonly entries: ReadonlyArray<Listed>
  readonly hosts: ReadonlyArray<RunningHost>
  /** Why the entries may be out of date or incomplete. */
  readonly warnings: ReadonlyArray<string>
}

/** A host of the first release waits 1.25 s for its backend before it answers. */
const answerMillis = 2500

/** The file in which the user's host remembers its inbox. */
export const inboxFile = (): string => join(hostDirectory(), "inbox.jsonl")

/** What a host of the first release lists is an entry too, with fewer fields. */
const entriesOf = (host: RunningHost | undefined): ReadonlyArray<Entry> | undefined =>
  host?.status?.sessions as ReadonlyArray<Entry> | undefined

/** Lists the sessions as of the time `now`. */
export async function gather(now: number): Promise<Gathered> {
  const hosts = await statusOfHosts(undefined, answerMillis)
  const current = hosts.find(({ kind }) => kind === "current")
  const file = current?.status ? undefined : await InboxFile.read(inboxFile())
  // A host that does not answer has not ended, so its work is shown as it last was.
  const remembered = file?.sessions.map(({ entry, withoutHost }) => (current ? entry : (withoutHost ?? entry))) ?? []
  const own = entriesOf(current) ?? InboxFile.listed(remembered, now)
  const earlier = hosts.flatMap((host) => {
    const { kind } = host
    return kind === "current" ? [] : (entriesOf(host) ?? []).map((entry): Listed => ({ ...entry, host: kind }))
  })
  // A session that two hosts know belongs to the one that has it open or at work.
  const heldEarlier = new Set(earlier.flatMap((entry) => (InboxFile.isFinished(entry) ? [] : entry.sessionId)))
  const kept = own.flatMap((entry): Array<Listed> =>
    heldEarlier.has(entry.sessionId) ? [] : [{ ...entry, host: "background" }],
  )
  const keptIds = new Set(kept.map(({ sessionId }) => sessionId))
  const silent = hosts.flatMap(({ kind, failure }) => {
    if (failure === undefined) return []
    return kind === "current"
      ? `${failure} This list is what it last wrote down.`
      : `${failure} It is an earlier release's, and its sessions are missing here.`
  })
  return {
    entries: [...kept, ...earlier.filter(({ sessionId }) => !keptIds.has(sessionId))].toSorted(compare),
    hosts,
    warnings: [
      ...silent,
      ...(file?.problem === undefined ? [] : [`${file.problem} The host's next start finds all stored work again.`]),
    ],
  }
}
