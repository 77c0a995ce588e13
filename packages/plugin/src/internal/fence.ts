/**
 * The fence keeps stopped work from the model, and judges each input by its sender. The user's messages and the reports
 * of background jobs always reach the model. A stopped executor's inputs never do. Every other plugin is blocked from a
 * stop until the user's next message.
 */
import { fromPluginKey } from "@acp-lifetime/rpc"
import type { Context as OpenCodeContext } from "@opencode/plugin/effect/plugin"
import type { SessionPrompt, SessionRequest } from "@opencode/plugin/effect/session"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import type * as Scope from "effect/Scope"
import { registry, touch } from "./registry.ts"
import { fromStoppedExecutor } from "./dispatcher.ts"
import { fromHost, ownInterrupt, resume } from "./stops.ts"

type Message = Effect.Success<ReturnType<OpenCodeContext["session"]["context"]>>[number]

/**
 * The HTTP request that a hook runs in. For a plugin's call there is none, or it is the request of the enclosing
 * command.
 */
const ServerRequest = Context.Service<{ readonly url: string }>("effect/http/HttpServerRequest")

const sentByClient: Effect.Effect<boolean> = Effect.map(
  Effect.serviceOption(ServerRequest),
  Option.exists(({ url }) => /\/prompt(\?|$)/.test(url)),
)

/** Marks a prompt that no client has asked for, so that a history does not show it as the user's. */
const markSender = (prompt: SessionPrompt): Effect.Effect<void> =>
  Effect.map(Effect.serviceOption(ServerRequest), (request) => {
    if (fromHost(prompt.metadata) || Option.exists(request, ({ url }) => /\/(prompt|command)(\?|$)/.test(url))) return
    prompt.metadata = { ...prompt.metadata, [fromPluginKey]: true }
  })

/** Whether the model had nothing left to do after this message, so that any later step is for a later input. */
const endsWork = (message: Message): boolean =>
  message.type === "idle" ||
  (message.type === "assistant" && (message.error ? message.error.type === "aborted" : message.finish === "stop"))

/** Whether a message is the host's, or the report of a shell, a subagent or any other background job. */
const isWanted = ({ metadata }: Message): boolean =>
  fromHost(metadata) || metadata?.source === "shell" || metadata?.source === "subagent" || metadata?.jobID !== undefined

/** Whether a model request must not go out. */
const isBlocked = Effect.fnUntraced(function* (
  opencode: OpenCodeContext,
  { sessionID }: SessionRequest,
): Effect.fn.Return<boolean> {
  const session = registry.sessions.get(sessionID)
  // This hook runs in the async context of the call that started the cycle.
  const startedByStopped = fromStoppedExecutor(sessionID)
  if (!session?.fence && !startedByStopped) return false
  // Read the stored messages, because those in the model request have no metadata.
  const messages = yield* Effect.orElseSucceed(opencode.session.context({ sessionID }), () => [])
  const work = messages.slice(messages.findLastIndex(endsWork) + 1)
  if (work.some(isWanted)) return false
  // A compaction hides the input that began the work, so reuse the decision about the previous step.
  if (session?.stepPassed && work.some(({ type }) => type === "compaction")) return false
  // A stopped executor's prompts are refused earlier, so any prompt among these messages has another sender.
  return session?.fence !== undefined || (startedByStopped && !work.some(({ type }) => type === "user"))
})

const refuseStoppedExecutor = ({ sessionID }: { readonly sessionID: string }): Effect.Effect<void> =>
  Effect.suspend(() =>
    fromStoppedExecutor(sessionID) ? Effect.die(new Error("The user stopped this command.")) : Effect.void,
  )

const judgePrompt = Effect.fnUntraced(function* (
  opencode: OpenCodeContext,
  prompt: SessionPrompt,
): Effect.fn.Return<void> {
  if (fromHost(prompt.metadata)) return
  yield* refuseStoppedExecutor(prompt)
  const fence = registry.sessions.get(prompt.sessionID)?.fence
  if (fence === undefined) return
  if (yield* sentByClient) return yield* resume(opencode.location.directory, prompt.sessionID)
  // Admit a plugin's first prompt. Its cycle is then interrupted, which tells the plugin that the user has stopped it.
  if (fence === "armed") return
  return yield* Effect.die(
    new Error("The user stopped this command. The session takes prompts again after their next one."),
  )
})

/** Enforces the fence in the directory's sessions until the scope closes. */
export const enforce = Effect.fnUntraced(function* (
  opencode: OpenCodeContext,
): Effect.fn.Return<void, never, Scope.Scope> {
  const scope = yield* Effect.scope
  yield* opencode.session.hook("prompt", (prompt) => Effect.andThen(judgePrompt(opencode, prompt), markSender(prompt)))
  yield* opencode.session.hook("generate", refuseStoppedExecutor)
  yield* opencode.session.hook("title", (request) => Effect.when(Effect.interrupt, isBlocked(opencode, request)))
  yield* opencode.session.hook(
    "context",
    Effect.fnUntraced(function* (request) {
      const { sessionID } = request
      const session = touch(sessionID)
      session.stepPassed = !(yield* isBlocked(opencode, request))
      if (session.stepPassed) return
      if (session.fence) session.fence = "tripped"
      // Without `resume`, a prompt that the user sent at this very moment would stay unread.
      yield* Effect.forkIn(ownInterrupt(sessionID, opencode.session.interrupt({ sessionID, resume: true })), scope)
      return yield* Effect.never
    }),
  )
})
