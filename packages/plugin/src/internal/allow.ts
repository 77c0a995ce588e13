/**
 * Holds a session to its level of `allow`.
 *
 * Permission rules on the session could not do this. Even a rule that asks overrides a deny rule of the configuration, and
 * is itself overridden by an "always" that the user once gave. OpenCode calls this hook after both, and never for an action
 * that a rule denies.
 */
import { allowRpc, levelOf } from "@acp-lifetime/rpc"
import { type Action, isAllowed } from "@acp-lifetime/shared/allowed"
import type { PermissionEvaluation } from "@opencode/plugin/effect/permission"
import type { Context } from "@opencode/plugin/effect/plugin"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"

const kinds = new Map<string, Action["kind"]>([
  ["read", "read"],
  ["glob", "read"],
  ["grep", "read"],
  ["skill", "read"],
  ["edit", "edit"],
])

/** These do nothing by themselves. What they lead to, such as a subagent's edit, is judged as an action of its own. */
const preliminaries = new Set(["question", "subagent", "external_directory"])

/** OpenCode runs these tools with no permission check, although they reach beyond the session's directory. */
const uncheckedTools = /^opencode[._](session_move|worktree_create|artifact_(create|update|delete))$/

/** OpenCode asks by default before it reads such a file, which usually holds secrets. */
const envFile = /\.env(\.[^/\\]*)?$/

const judge = (request: PermissionEvaluation, allow: unknown, directory: string): PermissionEvaluation["effect"] => {
  const { action, resources, effect, message } = request
  // Another plugin has denied the action, or has a warning that the user should see.
  if (effect === "deny" || (effect === "ask" && message !== undefined)) return effect
  if (allow === "all") return "allow"
  if (preliminaries.has(action) || (action === "read" && resources.some((path) => envFile.test(path)))) return effect
  return isAllowed(allow, directory, { kind: kinds.get(action) ?? "other", paths: resources }) ? "allow" : "ask"
}

/** Judges the actions of every session that has a level, until the scope closes. */
export const holdToLevels = Effect.fnUntraced(function* (
  opencode: Context,
): Effect.fn.Return<void, never, Scope.Scope> {
  yield* opencode.permission.hook("evaluate", (request) =>
    Effect.match(opencode.session.get({ sessionID: request.sessionID }), {
      onSuccess: (session) => {
        const allow = levelOf(session)
        if (allow !== undefined) request.effect = judge(request, allow, session.location.directory)
      },
      onFailure: () => {
        if (request.effect === "allow") request.effect = "ask"
      },
    }),
  )
  yield* opencode.tool.hook(
    "execute.before",
    Effect.fnUntraced(function* ({ tool, sessionID, agent, messageID, id, input }) {
      if (!uncheckedTools.test(tool)) return
      if (levelOf(yield* Effect.orDie(opencode.session.get({ sessionID }))) === undefined) return
      const source = { type: "tool", messageID, id } as const
      yield* opencode.permission.assert({ sessionID, agent, source, action: tool, resources: [JSON.stringify(input)] })
    }),
  )
  yield* Effect.orDie(opencode.rpc.register(allowRpc, { hello: () => Effect.succeed({}) }))
})
