/** What a session has spent with all its subagents, and how full its model's context is. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import * as Convert from "../events/convert.ts"
import { type Spent, sum } from "../events/spending.ts"
import type { Tracker } from "../events/tracker.ts"
import type { Api } from "../transport/api.ts"
import { ignoreNotFound } from "../transport/http.ts"
import type * as Wire from "../transport/wire.ts"
import type { Catalog } from "./catalog.ts"
import { listedModel } from "./options.ts"
import { firstUndone } from "./stored.ts"

/** What the session itself has spent, without its subagents. */
export const spentBy = ({ cost, tokens }: Wire.SessionData): Spent => ({ cost, usage: Convert.usage(tokens) })

/** The tokens that are in the context once this message is, or 0 if it does not tell. */
const contextAfter = (message: Wire.Message): number => {
  if (message.type === "compaction") return message.status === "completed" ? (message.tokens?.output ?? 0) : 0
  const usage = message.type === "assistant" ? Convert.usage(message.tokens) : undefined
  return usage ? usage.input + usage.output + usage.reasoning + usage.cacheRead + usage.cacheWrite : 0
}

/** Builds the port's `BackendUsage`. */
export const makeUsage = (api: Api, catalog: Catalog, tracker: Tracker): Backend.BackendUsage["Service"] => {
  const { spending } = tracker

  const childrenOf = Effect.fnUntraced(function* (sessionId: string) {
    const account = spending.find(sessionId)
    if (account?.hasAllChildren) return [...account.children].map((id) => ({ id, listed: undefined }))
    const children = yield* api.children(sessionId)
    // After a gap in the stream the account is gone, and nothing would keep these figures current.
    if (account && account === spending.find(sessionId)) {
      account.hasAllChildren = true
      for (const child of children) {
        account.children.add(child.id)
        if (!spending.find(child.id)) spending.changed(child.id, spentBy(child))
      }
    }
    return children.map((child) => ({ id: child.id, listed: spentBy(child) }))
  })

  const total = Effect.fnUntraced(function* (
    sessionId: string,
    listed?: Spent,
  ): Effect.fn.Return<Spent, Backend.BackendError> {
    const own = listed ?? spending.find(sessionId)?.spent ?? spentBy(yield* api.session(sessionId))
    const below = yield* Effect.forEach(
      yield* childrenOf(sessionId),
      (child) => ignoreNotFound(total(child.id, child.listed)),
      { concurrency: 8 },
    )
    return sum([own, ...below.filter((spent) => spent !== undefined)])
  })

  const describeModel = Effect.fnUntraced(function* ({ id, directory }: Backend.SessionInfo) {
    const model = tracker.get(id)?.model
    const selection = model ? { model } : (tracker.selections.get(id) ?? (yield* api.session(id)))
    const listed = listedModel(yield* catalog.choices(directory), selection)
    const priced = listed?.cost?.some(({ input, output }) => input + output > 0) ?? false
    return { contextSize: listed?.limit.context || undefined, priced }
  })

  return {
    read: (session) =>
      Effect.zipWith(total(session.id), describeModel(session), (spent, model) => ({ ...spent, ...model })),

    contextUsed: Effect.fnUntraced(function* (session): Effect.fn.Return<number, Backend.BackendError> {
      if (tracker.newSessions.has(session.id)) return 0
      let cursor: string | undefined
      let undone = firstUndone(yield* api.session(session.id))
      do {
        const page = yield* api.messages(session.id, cursor === undefined ? 20 : 200, cursor)
        for (const message of page.messages) {
          if (undone === undefined && contextAfter(message) > 0) return contextAfter(message)
          if (message.id === undone) undone = undefined
        }
        cursor = page.next
      } while (cursor !== undefined)
      return 0
    }),
  }
}
