/** The contract suite, on `AcpBackend` with each real agent. One process of the agent serves all of its tests. */
import { AcpBackend } from "@acp-lifetime/wrap"
import { BackendContract } from "@acp-lifetime/testing"
import { afterAll, beforeAll, describe, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import * as ManagedRuntime from "effect/ManagedRuntime"
import {
  agentNames,
  Latch,
  prepareAgent,
  type RealAgent,
  type Reply,
  type ScriptedModel,
  startModel,
} from "../src/index.ts"
import { conversation } from "./subject.ts"
import { cell } from "./table.ts"

const driverFor = Effect.fnUntraced(function* (model: ScriptedModel, agent: RealAgent) {
  const fork = yield* FiberSet.makeRuntime()
  const toReply = (reply: BackendContract.Reply): Reply => {
    if (reply._tag === "Permission") return agent.shell(`touch ${crypto.randomUUID()}`)
    if (reply._tag !== "Text") return { status: 400 }
    const hold = new Latch()
    fork(Effect.map(reply.hold ?? Effect.void, () => hold.open()))
    return [reply.text, { hold }]
  }
  const script: BackendContract.Driver["script"] = (replies) =>
    Effect.sync(() => {
      const waiting = replies.map(toReply)
      let failedFor: string | undefined
      const { marker, requests } = model.script((request): Reply => {
        // Claude calls the model again after a failure, with the same message.
        const message = conversation(request)
          .match(new RegExp(`\\S+ ${marker}`, "g"))
          ?.at(-1)
        const reply = (message === failedFor ? undefined : waiting.shift()) ?? { status: 400 }
        if (typeof reply === "object" && "status" in reply) failedFor = message
        return reply
      })
      return { marker, requests: Effect.sync(() => requests.map(conversation)) }
    })
  return { directory: agent.sandbox.project, script }
})

describe.each(agentNames)("%s", (name) => {
  let model: ScriptedModel
  let agent: RealAgent
  const runtime = ManagedRuntime.make(Layer.suspend(() => AcpBackend.layer(agent.launch)))
  beforeAll(async () => {
    model = await startModel()
    agent = await prepareAgent(name, model)
  })
  afterAll(async () => {
    await runtime.dispose()
    await model.close()
    await agent[Symbol.asyncDispose]()
  })

  BackendContract.run(it, {
    layer: Layer.effectContext(runtime.contextEffect),
    driver: Effect.suspend(() => driverFor(model, agent)),
    abilities: [
      ...(["permissions", "sessions", "options", "usage", "workspace"] as const),
      // Codex reports a failed model call as text.
      ...(name === "codex" ? [] : (["failures"] as const)),
      ...(cell("Fork", name) === "at any turn" ? (["history"] as const) : []),
    ],
  })
})
