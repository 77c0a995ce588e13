import { Latch, type Reply } from "@acp-lifetime/e2e"
import { BackendContract } from "@acp-lifetime/testing"
import { afterAll, beforeAll, describe, expect, it } from "@effect/vitest"
import * as Effect from "effect/Effect"
import * as FiberSet from "effect/FiberSet"
import * as Layer from "effect/Layer"
import { backendOn } from "./host.ts"
import { conversation, guarded, startWorld, versions, type World } from "./world.ts"

const question = {
  question: "Go on?",
  header: "Next",
  options: ["yes", "no"].map((label) => ({ label, description: label })),
}

const driverFor = Effect.fnUntraced(function* ({ model, sandbox }: World) {
  const fork = yield* FiberSet.makeRuntime()

  const toReply = (reply: BackendContract.Reply): Reply => {
    switch (reply._tag) {
      case "Text": {
        if (reply.hold === undefined) return reply.text
        const hold = new Latch()
        fork(Effect.map(reply.hold, () => hold.open()))
        return [reply.text, { hold }]
      }
      case "Permission":
        return guarded
      case "Question":
        return { tool: "question", input: { questions: [question] } }
      case "Failure":
        return { status: 400 }
    }
  }

  return {
    directory: sandbox.project,
    command: "say",
    script: (replies) =>
      Effect.sync(() => {
        const { marker, requests } = model.script(replies.map(toReply))
        return { marker, requests: Effect.sync(() => requests.map((request) => conversation(request).join("\n"))) }
      }),
  } satisfies BackendContract.Driver
})

describe.each(versions)("OpenCode %s", (version) => {
  let world: World
  beforeAll(async () => {
    world = await startWorld(version)
  })
  afterAll(() => world[Symbol.asyncDispose]())

  it("is the release that answers", async () => {
    expect(await world.server.api("GET", "/api/info")).toMatchObject({ version })
  })

  BackendContract.run(it, {
    layer: Layer.suspend(() => backendOn(world)),
    driver: Effect.suspend(() => driverFor(world)),
    abilities: [
      "permissions",
      "questions",
      "failures",
      "history",
      "sessions",
      "commands",
      "options",
      "usage",
      "workspace",
      "tools",
    ],
  })
})
