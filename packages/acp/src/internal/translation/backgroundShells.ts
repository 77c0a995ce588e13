/** Shows a shell that runs in the background as a call with a terminal, so that a decorator treats it like any other call. */
import type { Backend } from "@acp-lifetime/core"
import * as Size from "../transport/frameSize.ts"
import * as Terminals from "./terminals.ts"
import type { Child, Output } from "./types.ts"

const ownersOf = ({ subagents = [] }: Backend.BackgroundShell): ReadonlyArray<Child> =>
  subagents.flatMap(({ id, parentId, title }, index) =>
    parentId === undefined ? [] : { id, parentId, depth: index + 1, title: Size.label(title ?? "Subagent") },
  )

/** Shows a new shell, after introducing the subagents that own the shell. */
export const found = (shell: Backend.BackgroundShell): ReadonlyArray<Output> => {
  const { id, sessionId, command, directory } = shell
  const owners = ownersOf(shell)
  const introductions = owners.map((child): Output => ({
    _tag: "Update",
    sessionId: child.parentId,
    update: { sessionUpdate: "subagent_update", sessionId: child.id, title: child.title },
    child,
  }))
  const call = { toolCallId: id, title: Size.label(command), kind: "execute", status: "in_progress" } as const
  const update = { sessionUpdate: "tool_call", ...call, ...Terminals.opening(id, directory) } as const
  return [...introductions, { _tag: "Update", sessionId, update, child: owners.at(-1) }]
}

/** Shows the text that a shell has printed. */
export const printed = (shell: Backend.BackgroundShell, text: string): ReadonlyArray<Output> =>
  Size.split(text).map((data) => ({
    _tag: "Update",
    sessionId: shell.sessionId,
    update: { sessionUpdate: "tool_call_update", toolCallId: shell.id, _meta: Terminals.output(shell.id, data) },
    child: ownersOf(shell).at(-1),
  }))
