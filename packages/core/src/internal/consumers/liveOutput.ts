/** Reads what the running tool calls print, for one consumer. No event of a backend's carries that output. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberMap from "effect/FiberMap"
import type * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { BackendTools, type RunningCall } from "../../Backend.ts"
import type { Of } from "../../SessionEvent.ts"
import type { Update } from "../../Turn.ts"
import type { Attachment } from "../sessionApi.ts"

/** How many characters are shown from the end of a running call's output. Its result has all of it. */
const tailLength = 4096

type Call = Pick<Of<"ToolProgress">, "sessionId" | "messageId" | "callId">
type OpenCall = Call & Pick<RunningCall, "name" | "progress"> & Partial<Pick<RunningCall, "input">>

const keyOf = ({ sessionId, messageId, callId }: Call): string => JSON.stringify([sessionId, messageId, callId])

const tailOf = (text: string): string =>
  text.length > tailLength ? `…${text.slice(-tailLength).toWellFormed()}` : text

/** Brings the open calls up to date. A call that changes is replaced by a new object. */
function track(calls: Map<string, OpenCall>, update: Update): void {
  const change = (call: Call, fields: Partial<OpenCall>): void => {
    const open = calls.get(keyOf(call))
    if (open) calls.set(keyOf(call), { ...open, ...fields })
  }
  switch (update._tag) {
    case "Replayed":
      calls.clear()
      return update.updates.forEach((each) => track(calls, each))
    case "ToolStarted": {
      const { sessionId, messageId, callId, name } = update
      return void calls.set(keyOf(update), { sessionId, messageId, callId, name })
    }
    case "ToolCalled":
      return change(update, { input: update.input })
    case "ToolProgress":
      return change(update, { progress: update.metadata })
    case "ToolEnded":
      return void calls.delete(keyOf(update))
    case "CycleEnded":
      for (const [key, { sessionId }] of calls) if (sessionId === update.sessionId) calls.delete(key)
  }
}

/** Gives the function that must get each update. `send` gets a `ToolProgress` with `output` whenever a call has printed more. */
export const followOutput = Effect.fnUntraced(function* (
  attachment: Effect.Effect<Attachment>,
  send: (update: Update) => Effect.Effect<unknown>,
): Effect.fn.Return<(update: Update) => Effect.Effect<void>, never, Scope.Scope> {
  const readers = yield* FiberMap.make<string>()
  const calls = new Map<string, OpenCall>()
  const followed = new Map<string, OpenCall>()

  const read = Effect.fnUntraced(function* ({ sessionId, messageId, callId, name, input, progress }: OpenCall) {
    if (!input) return
    const { services, info } = yield* attachment
    const call = { sessionId, name, input, progress, directory: info.directory }
    let output = ""
    yield* Stream.runForEach(Context.getOrUndefined(services, BackendTools)?.output?.(call) ?? Stream.empty, (text) => {
      output = tailOf(output + text)
      return send({ _tag: "ToolProgress", sessionId, messageId, callId, metadata: progress ?? {}, output })
    })
  })

  return Effect.fnUntraced(function* (update: Update) {
    track(calls, update)
    for (const [key, call] of followed) {
      if (calls.get(key) === call) continue
      followed.delete(key)
      yield* FiberMap.remove(readers, key)
    }
    for (const [key, call] of calls) {
      if (followed.has(key)) continue
      followed.set(key, call)
      yield* FiberMap.run(readers, key, read(call))
    }
  })
})
