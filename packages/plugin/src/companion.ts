/**
 * The fence: keeps a stopped command that does not use the kit from the model, until the host's next prompt or command.
 * It loads on every start, so it imports no part of core.
 */
import type { Context, Plugin } from "@opencode/plugin/effect/plugin"
import type { SessionRequest } from "@opencode/plugin/effect/session"
import * as Effect from "effect/Effect"
import { registry, touch } from "./internal/registry.ts"
import { enrol, serve } from "./internal/serve.ts"
import { fromHost } from "./internal/stops.ts"

/** Whether the session is fenced, and its latest input is neither the host's nor a report of background work. */
const blocked = Effect.fnUntraced(function* (host: Context, { sessionID }: SessionRequest): Effect.fn.Return<boolean> {
  if (!registry.sessions.get(sessionID)?.fence) return false
  // The messages of the request itself have lost their metadata.
  const messages = yield* Effect.orElseSucceed(host.session.context({ sessionID }), () => [])
  const metadata = messages.findLast(({ type }) => type === "user" || type === "synthetic")?.metadata
  const passes = fromHost(metadata) || metadata?.source === "shell" || metadata?.source === "subagent"
  return !passes && registry.sessions.get(sessionID)?.fence !== undefined
})

const companion: Plugin = {
  id: "acp-lifetime.companion",
  effect: Effect.fnUntraced(function* (host) {
    const scope = yield* Effect.scope
    yield* enrol(registry.companions, { directory: host.location.directory })
    yield* serve(host)

    // The first attempt is let in and interrupted, since that is how a plugin learns that the user has stopped it.
    yield* host.session.hook(
      "context",
      Effect.fnUntraced(function* (request) {
        if (!(yield* blocked(host, request))) return
        touch(request.sessionID).fence = "tripped"
        yield* Effect.forkIn(host.session.interrupt({ sessionID: request.sessionID }), scope)
        return yield* Effect.never
      }),
    )
    yield* host.session.hook("title", (request) => Effect.when(Effect.interrupt, blocked(host, request)))
    yield* host.session.hook("prompt", ({ sessionID }) =>
      registry.sessions.get(sessionID)?.fence === "tripped"
        ? Effect.die(new Error("The user stopped this command. The session takes prompts again after their next one."))
        : Effect.void,
    )
  }),
}

export default companion
