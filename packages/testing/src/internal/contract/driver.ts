import * as Effect from "effect/Effect"
import type { Driver, Reply } from "./types.ts"
import * as Scripted from "../../ScriptedBackend.ts"

export const scriptedReply = (reply: Reply): Scripted.Reply => {
  switch (reply._tag) {
    case "Text":
      return [reply.text, reply.hold ?? Effect.void]
    case "Permission":
      return Scripted.tool("write", { permission: { action: "edit", resources: ["notes.txt"] } })
    case "Question":
      return Scripted.tool("ask", { question: { title: "Go on?", fields: [{ key: "answer", type: "string" }] } })
    case "Failure":
      return Scripted.failure("refused", "The model refused.")
  }
}

export const driveScripted: Effect.Effect<Driver, never, Scripted.ScriptedBackend> = Effect.gen(function* () {
  const backend = yield* Scripted.ScriptedBackend
  yield* backend.command({ name: "say", execute: (run) => run.admit(run.text) })
  const requests = Effect.map(backend.requests, (all) => all.map(({ history }) => JSON.stringify(history)))
  return {
    directory: "/project",
    command: "say",
    script: (replies) => Effect.as(backend.reply(...replies.map(scriptedReply)), { marker: "", requests }),
  }
})
