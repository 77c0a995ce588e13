/**
 * The fence: keeps a stopped command that does not use the kit from the model, until the host's next prompt or command.
 * It loads on every start, so it imports no part of core.
 */
import type { Plugin } from "@opencode/plugin/effect/plugin"
import type { SessionRequest } from "@opencode/plugin/effect/session"
import * as Effect from "effect/Effect"
import { registry } from "./internal/registry.ts"
import { enrol, serve } from "./internal/serve.ts"
import { fromHost } from "./internal/stops.ts"

/** Whether the session is fenced, and its latest input is neither the host's nor a report of background work. */
const blocked = ({ sessionID, messages }: SessionRequest): boolean => {
  if (!registry.sessions.get(sessionID)?.fence) return false
  const metadata = messages.findLast(({ role }) => role === "user")?.metadata
  return !fromHost(metadata) && metadata?.source !== "shell" && metadata?.source !== "subagent"
}

const companion: Plugin = {
  id: "acp-lifetime.companion",
  effect: Effect.fnUntraced(function* (host) {
    const scope = yield* Effect.scope
    yield* enrol(registry.companions, { directory: host.location.directory })
    yield* serve(host)

    // The first attempt is let in and interrupted, since that is how a plugin learns that the user has stopped it.
    yield* host.session.hook("context", (request) => {
      const session = registry.sessions.get(request.sessionID)
      if (!session || !blocked(request)) return Effect.void
      session.fence = "tripped"
      const interrupt = host.session.interrupt({ sessionID: request.sessionID })
      return Effect.andThen(Effect.forkIn(interrupt, scope), Effect.never)
    })
    yield* host.session.hook("title", (request) => (blocked(request) ? Effect.interrupt : Effect.void))
    yield* host.session.hook("prompt", ({ sessionID }) =>
      registry.sessions.get(sessionID)?.fence === "tripped"
        ? Effect.die(new Error("The user stopped this command. The session takes prompts again after their next one."))
        : Effect.void,
    )
  }),
}

export default companion
