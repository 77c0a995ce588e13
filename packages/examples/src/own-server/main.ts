/**
 * An ACP server written on the SDK, which takes only `CommandExecutor` and `InterruptionIntent`. Its `/watch <file>`
 * reports each change until it is stopped, and standard error tells a Cancel from a closed editor.
 */
import { once } from "node:events"
import { watch } from "node:fs"
import { Readable, Writable } from "node:stream"
import * as Acp from "@agentclientprotocol/sdk"
import * as NodeRuntime from "@effect/platform-node/NodeRuntime"
import { CommandExecutor, InterruptionIntent } from "acp-lifetime"
import { Effect, FiberSet, Layer } from "effect"

// Standard output belongs to ACP.
console.log = console.error

const main = Effect.gen(function* () {
  const commands = yield* CommandExecutor.CommandExecutor
  const intents = yield* InterruptionIntent.InterruptionIntent
  // Closing the scope interrupts these fibers, which a running command hears as a disconnect.
  const run = yield* FiberSet.makeRuntimePromise()

  const say = (sessionId: string, text: string): Promise<void> =>
    connection.client.notify("session/update", {
      sessionId,
      update: { sessionUpdate: "agent_message_chunk", content: { type: "text", text } },
    })

  yield* commands.register({
    name: "watch",
    execute: async ({ sessionId, text: file }, { signal }) => {
      signal.addEventListener("abort", () => console.error(`watch stopped: ${signal.reason?.intent}`))
      const watcher = watch(file, { signal })
      await say(sessionId, `Watching ${file}\n`)
      while (true) {
        await once(watcher, "change", { signal })
        await say(sessionId, "Changed\n")
      }
    },
  })
  yield* intents.onInterrupt(({ intent }) => console.error(`the user asked to stop: ${intent}`))

  const prompt = Effect.fnUntraced(function* ({ sessionId, prompt }: Acp.PromptRequest) {
    const line = prompt.map((block) => (block.type === "text" ? block.text : "")).join("")
    const [, name, text = ""] = /^\/(\S+)\s*(.*)/s.exec(line.trim()) ?? []
    const command = (yield* commands.list).find((command) => command.name === name)
    if (!command) return yield* Effect.fail(Acp.RequestError.invalidParams({}, "Use /watch <file>."))
    const result = yield* commands
      .run(command, { sessionId, text })
      .pipe(Effect.mapError(({ message }) => Acp.RequestError.internalError({}, message)))
    return { stopReason: result._tag === "Stopped" ? "cancelled" : "end_turn" } satisfies Acp.PromptResponse
  })

  const connection: Acp.AgentConnection = Acp.agent()
    .onRequest("initialize", () => ({ protocolVersion: Acp.PROTOCOL_VERSION }))
    .onRequest("session/new", () => ({ sessionId: crypto.randomUUID() }))
    .onRequest("session/prompt", ({ params, signal }) => {
      // The SDK fires this signal for `$/cancel_request`, and also when the connection is lost.
      signal.addEventListener("abort", () => {
        if (!connection.signal.aborted) void run(intents.stop(params.sessionId, "request-cancel"))
      })
      return run(prompt(params))
    })
    .onNotification("session/cancel", ({ params }) => void run(intents.stop(params.sessionId, "cancel")))
    .connect(Acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)))

  yield* Effect.promise(() => connection.closed)
})

const services = Layer.provideMerge(CommandExecutor.layer, InterruptionIntent.layer)

NodeRuntime.runMain(main.pipe(Effect.scoped, Effect.provide(services)))
