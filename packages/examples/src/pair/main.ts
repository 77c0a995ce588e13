/**
 * Runs `/pair` once: OpenCode writes, and an ACP agent reviews. Whatever either of them asks for is refused.
 *
 * Set TASK, and run it in the project's directory with the reviewer's command as its arguments, such as `codex-acp`.
 * `opencode` must be in PATH.
 */
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Agents, CommandExecutor, Lifetime, Sessions, type Turn } from "acp-lifetime"
import { AcpBackend } from "acp-lifetime/acp"
import { OpenCodeServer } from "acp-lifetime/opencode"
import { Config, Console, Deferred, Effect, Layer } from "effect"
import { pair } from "./Pair.ts"

const agents = Agents.layer((agent) =>
  typeof agent === "string"
    ? OpenCodeServer.layer()
    : AcpBackend.layer({ command: agent[0] ?? "", args: agent.slice(1) }),
)

const main = Effect.gen(function* () {
  const sessions = yield* Sessions.Sessions
  yield* CommandExecutor.CommandExecutor.use(({ register }) => register(pair(process.argv.slice(2))))
  const { id } = yield* sessions.create({ agent: "opencode", directory: process.cwd(), allow: "edit" })
  const attached = yield* Deferred.make<Sessions.Attachment>()
  const onUpdate = Effect.fnUntraced(function* (update: Turn.Update) {
    if (update._tag === "TextEnded" && update.kind === "text") {
      yield* Console.log(`${update.sessionId === id ? "writer" : "reviewer"}: ${update.text}`)
    } else if (update._tag === "PermissionAsked" || update._tag === "QuestionAsked") {
      const { answer } = yield* Deferred.await(attached)
      yield* Effect.ignore(answer(update.requestId, { _tag: "Dismiss", message: "Nobody is here to ask." }))
    }
  })
  const session = yield* sessions.attach(id, { onUpdate })
  yield* Deferred.succeed(attached, session)
  const { outcome } = yield* session.prompt({
    content: [],
    command: { name: "pair", text: yield* Config.String("TASK") },
  })
  if (outcome._tag !== "Completed") return yield* Effect.fail(JSON.stringify(outcome))
})

NodeRuntime.runMain(main.pipe(Effect.scoped, Effect.provide(Layer.provide(Lifetime.layer, agents))))
