/**
 * Implements `stop`, `shutdown` and the lines of `doctor` about hosts. Each function returns the text to print,
 * or throws.
 */
import type { Session } from "@acp-lifetime/bridge/local/controlProtocol"
import { logFile } from "@acp-lifetime/bridge/local/files"
import { allHostDirectories, askHost, type RunningHost, statusOfHosts } from "@acp-lifetime/bridge/local/hosts"
import { stopKeeper } from "@acp-lifetime/bridge/local/keptStops"
import { reachHost } from "@acp-lifetime/bridge/local/reach"
import { resolveId } from "@acp-lifetime/host/InboxText"
import { gather } from "../ps/gather.ts"

/** Starts a host if none runs, because only a host can end stored work. The stop is kept until a host has carried it out. */
async function stopInCurrentHost(sessionId: string, background: boolean): Promise<void> {
  stopKeeper.keep(sessionId)
  const { socket } = await reachHost(() => ({ _tag: "Stop", sessionId, background }))
  socket.destroy()
}

/** `typed` is a session's id, or the start of just one. */
export async function stop(typed: string): Promise<string> {
  const { entries, hosts, warnings } = await gather(Date.now())
  const resolution = resolveId(
    typed,
    entries.map(({ sessionId }) => sessionId),
  )
  if (resolution._tag !== "Found") throw new Error([resolution.message, ...warnings].join(" "))
  const { sessionId } = resolution
  const isIt = (each: Session): boolean => each.sessionId === sessionId
  const hasWork = (sessions: ReadonlyArray<Session> = []): boolean =>
    sessions.some((each) => isIt(each) && each.state !== "idle")
  const earlier = hosts.filter(({ kind, status }) => kind !== "current" && hasWork(status?.sessions))
  for (const host of earlier) await askHost(host, { _tag: "Stop", sessionId })
  // A running host may know of work that its inbox has not heard of, such as a shell in the background.
  const isKnown = hosts.some(({ kind, status }) => kind === "current" && status?.sessions.some(isIt))
  // A Cancel leaves a server in the background alone, but a user who stops a session that has nothing else means that server.
  const isInBackground = entries.some((each) => isIt(each) && each.state === "background")
  if (earlier.length === 0 && (hasWork(entries) || isKnown)) await stopInCurrentHost(sessionId, isInBackground)
  return hasWork(entries) ? `Stopped ${sessionId}.` : `${sessionId} has nothing to stop.`
}

/** Ends every background host that it can, and then throws if one has refused. */
export async function shutdown(force: boolean): Promise<string> {
  const hosts = allHostDirectories().filter(({ kind }) => kind !== "listening")
  const replies = await Promise.allSettled(hosts.map((host) => askHost(host, { _tag: "Shutdown", force })))
  const refusals = replies.flatMap((each) => (each.status === "rejected" ? [(each.reason as Error).message] : []))
  if (refusals.length > 0) throw new Error(refusals.join(" "))
  const ended = replies.filter((each) => each.status === "fulfilled" && each.value).length
  if (ended === 0) return "No background host is running."
  return ended === 1 ? "The background host has ended." : `${ended} background hosts have ended.`
}

function describeHost({ kind, directory, status, failure }: RunningHost): string {
  const log = kind === "listening" ? "" : ` Its log is ${logFile(directory)}.`
  if (!status) throw new Error(`${failure}${log}`)
  const { version, pid, clients, sessions } = status
  const name = kind === "current" ? "The background host" : `A ${kind} host of an earlier release`
  const working = sessions.filter(({ state }) => state !== "idle").length
  return `${name} is acp-lifetime ${version}, process ${pid}. Clients: ${clients}. Sessions at work: ${working}.${log}`
}

/** One line for each host. */
export async function describeHosts(): Promise<ReadonlyArray<string>> {
  const hosts = await statusOfHosts()
  const lines = hosts.map(describeHost)
  if (hosts.some(({ kind }) => kind === "current")) return lines
  return [`No background host is running. The first thread starts one, which logs to ${logFile()}.`, ...lines]
}
