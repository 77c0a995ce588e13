/** Folds an agent's frames into what an editor would show, so that two agents may chunk and repeat as they like. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import type { Frame } from "../../src/index.ts"

export interface Item {
  readonly type: string
  [field: string]: unknown
}

export interface Thread {
  readonly sessionId: string
  /** Messages, tool calls, requests and the like, in the order of their first frames. */
  readonly items: Array<Item>
  plan?: unknown
  usage?: unknown
}

function append(blocks: Array<Acp.ContentBlock>, block: Acp.ContentBlock): void {
  const last = blocks.at(-1)
  if (last?.type === "text" && block.type === "text") blocks.splice(-1, 1, { ...last, text: last.text + block.text })
  else blocks.push(block)
}

/** The latest item of this type and id, which is added if there is none. */
function itemOf({ items }: Thread, type: string, id: unknown): Item {
  const known = items.findLast((item) => item.type === type && item.id === id)
  if (known) return known
  const item = { type, id }
  items.push(item)
  return item
}

function apply(thread: Thread, update: Acp.SessionUpdate): void {
  switch (update.sessionUpdate) {
    case "user_message_chunk":
    case "agent_message_chunk":
    case "agent_thought_chunk": {
      const { sessionUpdate, messageId, content, ...rest } = update
      const item = Object.assign(itemOf(thread, sessionUpdate.replace("_chunk", ""), messageId), rest)
      return append((item.content ??= []) as Array<Acp.ContentBlock>, content)
    }
    case "tool_call":
    case "tool_call_update": {
      const { sessionUpdate, toolCallId, ...fields } = update
      const isKnown = thread.items.some(({ type, id }) => type === "tool_call" && id === toolCallId)
      // An editor drops an update to a call that it was never sent.
      if (isKnown || sessionUpdate === "tool_call") Object.assign(itemOf(thread, "tool_call", toolCallId), fields)
      return
    }
    case "compaction_update": {
      const { sessionUpdate: _, compactionId, ...fields } = update
      return void Object.assign(itemOf(thread, "compaction", compactionId), fields)
    }
    case "compaction_summary_chunk": {
      const item = itemOf(thread, "compaction", update.compactionId)
      return append((item.summary ??= []) as Array<Acp.ContentBlock>, update.content)
    }
    case "session_info_update":
      if (update._meta) thread.items.push({ type: "info", ...update._meta })
      return
    case "plan":
      return void (thread.plan = update.entries)
    case "usage_update": {
      const { sessionUpdate: _, ...usage } = update
      return void (thread.usage = usage)
    }
    // These come at no fixed time, so the scenarios that are about them wait for them and return them.
    case "available_commands_update":
    case "config_option_update":
      return
    default: {
      const { sessionUpdate, ...fields } = update
      thread.items.push({ type: sessionUpdate, ...fields })
    }
  }
}

interface ChildUpdate {
  readonly childSessionId: string
  readonly update?: Acp.SessionUpdate
}

/** The threads that show anything, in the order of their first frames. */
export function screenOf(frames: ReadonlyArray<Frame>): Array<Thread> {
  const threads = new Map<string, Thread>()
  function threadOf(sessionId: string): Thread {
    const thread = threads.get(sessionId) ?? { sessionId, items: [] }
    threads.set(sessionId, thread)
    return thread
  }
  for (const { from, method, params } of frames) {
    if (from !== "agent" || method === undefined || method === "$/cancel_request") continue
    if (method === "session/update") {
      const { sessionId, update } = params as Acp.SessionNotification
      apply(threadOf(sessionId), update)
    } else if (method === "opencode/session/child_update") {
      const { childSessionId, update, ...rest } = params as ChildUpdate
      if (update) apply(threadOf(childSessionId), update)
      else threadOf(childSessionId).items.push({ ...rest, type: "child_status" })
    } else {
      const { sessionId, options, ...rest } = params as { sessionId: string; options?: Array<Acp.PermissionOption> }
      // The agents name their options differently, and ours has more.
      const shared = options?.filter(({ optionId }) => ["once", "always", "reject"].includes(optionId))
      if (shared) Object.assign(rest, { options: shared.map(({ optionId, kind }) => ({ optionId, kind })) })
      threadOf(sessionId).items.push({ type: method, ...rest })
    }
  }
  return [...threads.values()].filter(({ items, plan }) => items.length > 0 || plan)
}

function canonical(key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value
  const entries = Object.entries(value).toSorted(([a], [b]) => a.localeCompare(b, "en"))
  // Stock gives a failed call an empty `metadata` live, and none on replay.
  return key === "metadata" && entries.length === 0 ? undefined : Object.fromEntries(entries)
}

/** Numbers the ids by first appearance, so that equal ids stay equal, and masks times and the sandbox's path. */
export function normalised<A>(value: A, root: string): A {
  const ids = new Map<string, Array<string>>()
  const text = JSON.stringify(value, canonical)
    .replaceAll(root, "/sandbox")
    .replaceAll(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, "<time>")
    .replaceAll(/(ses|msg|per|sh|call|script)[_-][0-9a-f]{8}\w*/g, (id, kind: string) => {
      const seen = ids.get(kind) ?? []
      ids.set(kind, seen)
      return `${kind}#${seen.indexOf(id) + 1 || seen.push(id)}`
    })
  return JSON.parse(text) as A
}
