/**
 * Implements `ps`, `stop`, `shutdown` and the lines of `doctor` about hosts. Each function returns the text to print,
 * or throws.
 */
import type { Host } from "@acp-lifetime/host"
import { findHost } from "@acp-lifetime/bridge/local/election"
import {
  allHostDirectories,
  directoryOf,
  type Kind,
  logFile,
  type HostDirectory,
} from "@acp-lifetime/bridge/local/files"
import { ask, closed, type Reply, type Request, type Status } from "@acp-lifetime/bridge/local/controlProtocol"

type Row = Host.Summary & { readonly host: Kind }

/** Resolves with `undefined` if no such host runs. After `Exiting` it waits until the host has gone. */
async function sendRequest({ directory }: HostDirectory, request: Request): Promise<Reply | undefined> {
  const socket = await findHost(directory)
  if (!socket) return undefined
  const reply = await ask(socket, request)
  await closed(socket)
  if (reply?._tag === "Refused") throw new Error(reply.message)
  return reply
}

async function runningHosts(): Promise<Array<Status & HostDirectory>> {
  const replies = await Promise.all(
    allHostDirectories().map(async (host) => ({ host, reply: await sendRequest(host, { _tag: "Status" }) })),
  )
  return replies.flatMap(({ host, reply }) => (reply?._tag === "Status" ? [{ ...reply, ...host }] : []))
}

const rowsOf = (hosts: Awaited<ReturnType<typeof runningHosts>>): Array<Row> =>
  hosts.flatMap(({ kind, sessions }) => sessions.map((session) => ({ ...(session as Host.Summary), host: kind })))

/** A title or a command is a model's text, so it must not bring line breaks or escape codes to the terminal. */
const plain = (text: string): string => text.replace(/[\p{Cc}\s]+/gu, " ").trim()

const blank = (isUnknown: boolean): string => (isUnknown ? "?" : "-")

export function table(rows: ReadonlyArray<Host.Summary>): string {
  const cells = [
    ["SESSION", "STATE", "QUEUE", "COST", "DIRECTORY", "TITLE", "WAITING FOR"],
    ...rows.map(({ sessionId, state, queue, cost, directory, title, waitingFor, unknown = [] }) =>
      [
        sessionId,
        state,
        String(queue.length),
        cost === undefined ? blank(unknown.includes("cost")) : `$${cost.toFixed(2)}`,
        directory,
        title ?? blank(unknown.includes("title")),
        waitingFor.join("; ") || "-",
      ].map(plain),
    ),
  ]
  const widthOf = (column: number): number => Math.max(...cells.map((line) => line[column]?.length ?? 0))
  const lines = cells.map((line) => line.map((text, column) => text.padEnd(widthOf(column))).join("  "))
  const silent = rows.filter(({ unknown }) => unknown).length
  if (silent > 0) lines.push("", `The backend did not answer in time for ${silent} of ${rows.length} sessions.`)
  return lines.map((line) => line.trimEnd()).join("\n")
}

export async function ps(json: boolean): Promise<string> {
  const hosts = await runningHosts()
  const rows = rowsOf(hosts)
  if (json) return JSON.stringify(rows, null, 2)
  if (hosts.length === 0) return "No host is running."
  return rows.length === 0 ? "The host has no sessions." : table(rows)
}

/** `typed` is a session's id, or the start of just one. */
export async function stop(typed: string): Promise<string> {
  const start = typed.trim()
  const hosts = await runningHosts()
  const rows = rowsOf(hosts).filter(({ sessionId }) => start !== "" && sessionId.startsWith(start))
  const ids = [...new Set(rows.map(({ sessionId }) => sessionId))]
  const sessionId = ids.length === 1 ? ids[0] : ids.find((id) => id === start)
  if (sessionId === undefined) {
    if (ids.length > 1) throw new Error(`"${start}" begins several sessions: ${ids.join(", ")}.`)
    throw new Error(`No running host has a session "${plain(start)}". "acp-lifetime ps" lists them.`)
  }
  const working = hosts.filter(({ sessions }) =>
    sessions.some((each) => each.sessionId === sessionId && each.state !== "idle"),
  )
  for (const host of working) await sendRequest(host, { _tag: "Stop", sessionId })
  return working.length > 0 ? `Stopped ${sessionId}.` : `${sessionId} has nothing to stop.`
}

/** Ends every background host that it can, and then throws if one has refused. */
export async function shutdown(force: boolean): Promise<string> {
  const hosts = allHostDirectories().filter(({ kind }) => kind === "background")
  const replies = await Promise.allSettled(hosts.map((host) => sendRequest(host, { _tag: "Shutdown", force })))
  const refusals = replies.flatMap((each) => (each.status === "rejected" ? [(each.reason as Error).message] : []))
  if (refusals.length > 0) throw new Error(refusals.join(" "))
  const ended = replies.filter((each) => each.status === "fulfilled" && each.value).length
  if (ended === 0) return "No background host is running."
  return ended === 1 ? "The background host has ended." : `${ended} background hosts have ended.`
}

/** One line for each host. */
export async function describeHosts(): Promise<ReadonlyArray<string>> {
  const hosts = await runningHosts()
  const lines = hosts.map(({ kind, directory, version, pid, clients, sessions }) => {
    const working = sessions.filter(({ state }) => state !== "idle").length
    const log = kind === "background" ? ` Its log is ${logFile(directory)}.` : ""
    return `The ${kind} host is acp-lifetime ${version}, process ${pid}. Clients: ${clients}. Sessions at work: ${working}.${log}`
  })
  if (hosts.some(({ directory }) => directory === directoryOf("background"))) return lines
  return [
    `No background host is running${hosts.some(({ kind }) => kind === "background") ? " for this agent" : ""}. --persist starts one, which logs to ${logFile()}.`,
    ...lines,
  ]
}
