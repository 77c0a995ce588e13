/**
 * Three clients on one session. The author asks for a file and leaves. A reviewer joins in the middle of the reply and allows the
 * write. A viewer is sent every update as JSON, as a browser would be. It needs no model and no variables.
 */
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { Backend, Content, InProcessBackend, Lifetime, Sessions, Turn } from "acp-lifetime"
import { Console, Deferred, Effect, Latch, Layer, Schema } from "effect"

const reviewerHasJoined = Latch.makeUnsafe()

/** Stands in for a model: it writes half a sentence, and finishes once it has been allowed to. */
const step: InProcessBackend.Step = Effect.fnUntraced(function* ({ text, permission }) {
  yield* text("Writing notes.txt")
  yield* reviewerHasJoined.await
  yield* permission({ action: "write", resources: ["notes.txt"] })
  yield* text(", done.")
})

const UpdateAsJson = Schema.fromJsonString(Turn.Update)

/** The far end of the wire. It knows nothing of the host but the Schema. */
const viewer = Effect.fnUntraced(function* (json: string) {
  const update = yield* Schema.decodeEffect(UpdateAsJson)(json)
  if (update._tag === "Prompted") yield* Console.log(`viewer: > ${Content.textOf(update.content)}`)
  if (update._tag === "TextEnded") yield* Console.log(`viewer: ${update.text}`)
  if (update._tag === "TurnEnded") yield* Console.log(`viewer: ${update.outcome._tag}`)
})

const main = Effect.gen(function* () {
  const sessions = yield* Sessions.Sessions
  const { id } = yield* (yield* Backend.Backend).create({ directory: process.cwd() })
  const writing = yield* Latch.make()
  const over = yield* Latch.make()
  yield* sessions.attach(id, {
    onUpdate: Effect.fnUntraced(function* (update) {
      yield* Effect.flatMap(Schema.encodeEffect(UpdateAsJson)(update), viewer)
      if (update._tag === "TextDelta") yield* writing.open
      if (update._tag === "TurnEnded") yield* over.open
    }, Effect.orDie),
  })

  // The attachment ends with this scope, and its turn goes on.
  yield* Effect.scoped(Effect.flatMap(sessions.attach(id), (author) => author.submit({ content: "Write my notes" })))
  yield* writing.await

  const request = yield* Deferred.make<string>()
  const reviewer = yield* sessions.attach(id, {
    onUpdate: Effect.fnUntraced(function* (update) {
      if (update._tag === "PermissionAsked") yield* Deferred.succeed(request, update.requestId)
      if (update._tag !== "Replayed") return
      for (const earlier of update.updates)
        if (earlier._tag === "TextDelta") yield* Console.log(`reviewer: ${earlier.text}…`)
    }),
  })
  yield* reviewerHasJoined.open
  yield* reviewer.answer(yield* Deferred.await(request), { _tag: "Permission", decision: "once" })
  yield* over.await
})

const services = Layer.provideMerge(Lifetime.layer, InProcessBackend.layer({ step }))

NodeRuntime.runMain(main.pipe(Effect.scoped, Effect.provide(services)))
