/** What the editor and the model saw of one prompt, in order of time. */
import { type Frame, type ModelRequest, updateOf } from "@acp-lifetime/e2e"

export interface Entry {
  readonly time: number
  readonly text: string
}

function describe(frame: Frame, prompt: Frame, sessionId: string): string | undefined {
  if (frame === prompt) return "editor  sends /rounds"
  if (frame.method === "session/cancel") return "editor  sends Cancel"
  if (frame.from === "agent" && frame.id === prompt.id && frame.method === undefined) {
    const answer = frame.error?.message ?? (frame.result as { readonly stopReason: string }).stopReason
    return `agent   answers ${answer}`
  }
  const update = updateOf(frame, sessionId)
  if (update?.sessionUpdate !== "agent_message_chunk" || update.content.type !== "text") return undefined
  return `agent   streams "${update.content.text}"`
}

/** `frames` begin with the prompt. */
export function timeline(
  sessionId: string,
  frames: ReadonlyArray<Frame>,
  requests: ReadonlyArray<ModelRequest>,
): Array<string> {
  const [prompt] = frames
  if (!prompt) return []
  const seen = frames.flatMap((frame): Array<Entry> => {
    const text = describe(frame, prompt, sessionId)
    return text === undefined ? [] : [{ time: frame.time, text }]
  })
  return inOrder(prompt.time, seen, requests)
}

/** The entries and the model's calls as lines, with their times from `start`. */
export function inOrder(
  start: number,
  seen: ReadonlyArray<Entry>,
  requests: ReadonlyArray<ModelRequest>,
): Array<string> {
  const called = requests.map(({ time }, index): Entry => ({ time, text: `model   is called (${index + 1})` }))
  return [...seen, ...called]
    .toSorted((a, b) => a.time - b.time)
    .map(({ time, text }) => `${((time - start) / 1000).toFixed(1).padStart(4)} s  ${text}`)
}
