/**
 * Drives an OpenCode server with no ACP. It asks for a plan and steers it, tries one approach in the session and
 * another in a fork, then rolls the first one back.
 *
 * Set OPENCODE_URL, OPENCODE_PASSWORD and TASK, and run it in the project's directory.
 */
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Backend, Content, History, Lifetime, Sessions, type Turn } from "acp-lifetime"
import { OpenCodeBackend } from "acp-lifetime/opencode"
import { Config, Console, Effect, Latch, Layer } from "effect"

const unattended: Backend.Answer = { _tag: "Dismiss", message: "Nobody is here to ask. Carry on without it." }

/** Opens a session, and prints its replies under a label. */
const follow = Effect.fnUntraced(function* (label: string, sessionId: string) {
  const backend = yield* Backend.Backend
  const sessions = yield* Sessions.Sessions
  const writing = yield* Latch.make()
  const onUpdate = (update: Turn.Update): Effect.Effect<void> => {
    if (update._tag === "TextDelta") return Effect.asVoid(writing.open)
    if (update._tag === "TextEnded" && update.kind === "text") return Console.log(`${label}: ${update.text}`)
    // A request that nobody answers would hold the turn open for ever.
    if (update._tag === "PermissionAsked" || update._tag === "QuestionAsked")
      return Effect.ignore(backend.answer(update.sessionId, update.requestId, unattended), { log: true })
    return Effect.void
  }
  return { session: yield* sessions.attach(sessionId, { onUpdate }), writing: writing.await }
})

const completed = ({ turnId, outcome }: Turn.Result): Effect.Effect<string, string> =>
  outcome._tag === "Completed"
    ? Effect.succeed(turnId)
    : Effect.fail(outcome._tag === "Failed" ? outcome.failure.message : "The turn was stopped.")

const main = Effect.gen(function* () {
  const task = yield* Config.String("TASK")
  const sessions = yield* Sessions.Sessions
  const history = yield* History.History
  const { id } = yield* sessions.create({ directory: process.cwd() })
  const { session, writing } = yield* follow("source", id)

  const plan = yield* session.submit({ content: `Plan this, and change no file: ${task}` })
  yield* Effect.race(writing, plan.result)
  const steer = yield* session.steer({ content: "Keep the plan to three steps." })
  yield* Console.log(`steer: ${steer._tag}`)
  yield* Effect.flatMap(plan.result, completed)

  const first = yield* Effect.flatMap(session.prompt({ content: "Describe the quickest way." }), completed)
  const fork = yield* history.fork(id, { at: { before: first } })
  const other = yield* follow("fork", fork.id)
  yield* Effect.flatMap(other.session.prompt({ content: "Describe the safest way." }), completed)

  const { removed } = yield* history.rollback(id, { before: first })
  for (const turn of removed) yield* Console.log(`rolled back: ${Content.textOf(turn.content)}`)
  yield* Effect.flatMap(session.prompt({ content: "Describe the simplest way." }), completed)
})

const server = Config.all({ url: Config.String("OPENCODE_URL"), password: Config.Redacted("OPENCODE_PASSWORD") })

const services = Lifetime.layer.pipe(
  Layer.provideMerge(Layer.unwrap(Effect.map(server, (server) => OpenCodeBackend.layer({ server })))),
  Layer.provide(NodeHttpClient.layerNodeHttp),
)

NodeRuntime.runMain(main.pipe(Effect.scoped, Effect.provide(services)))
