/**
 * Background jobs that are neither shells nor subagents. OpenCode 2.2.5 has no list of jobs, so that route is played here
 * with the types of the 2.5.1 client. Every other route is the real server's.
 */
import { Backend } from "@acp-lifetime/core"
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import { afterAll, beforeAll, expect, it } from "@effect/vitest"
import type { JobInfo } from "@opencode/client/promise"
import { Effect, Layer, Redacted } from "effect"
import { HttpClient, HttpClientResponse } from "effect/http"
import { OpenCodeBackend } from "../src/index.ts"
import { originOf } from "../src/internal/events/convert.ts"
import { startWorld, type World } from "./world.ts"

let world: World
beforeAll(async () => void (world = await startWorld()))
afterAll(() => world[Symbol.asyncDispose]())

const backendWith = (jobs: Array<JobInfo>) => {
  const answer = (url: string): Response | undefined => {
    if (url.endsWith("/experimental/job")) return Response.json({ data: jobs })
    const job = jobs.find(({ id }) => url.endsWith(`/experimental/job/${id}/cancel`))
    if (job) job.status = "cancelled"
    return job && new Response(null, { status: 204 })
  }
  const client = HttpClient.HttpClient.useSync(
    HttpClient.transform((send, request) => {
      const response = answer(request.url)
      return response ? Effect.succeed(HttpClientResponse.fromWeb(request, response)) : send
    }),
  )
  return OpenCodeBackend.layer({
    server: { url: world.server.url, password: Redacted.make(world.sandbox.password) },
  }).pipe(Layer.provide(Layer.effect(HttpClient.HttpClient, client)), Layer.provide(NodeHttpClient.layerNodeHttp))
}

it.live.each([{ kind: "image", path: "a", model: "m" }, { kind: "video", path: "a" }, { kind: "codemode" }] as const)(
  "a running $kind job is background work, which only a stop of background work cancels",
  (fields) => {
    const jobs: Array<JobInfo> = []
    return Effect.gen(function* () {
      const [backend, { activity }] = [yield* Backend.Backend, yield* Backend.BackendHistory]
      const { id } = yield* backend.create({ directory: world.sandbox.project })
      jobs.push({ ...fields, id: "job_1", sessionID: id, status: "running", time: { started: 0 } })
      yield* backend.interrupt(id, { background: false })
      expect(yield* activity(id)).toEqual({ running: false, background: true })
      yield* backend.interrupt(id, { background: true })
      expect([jobs[0]?.status, yield* activity(id)]).toEqual(["cancelled", { running: false, background: false }])
    }).pipe(Effect.provide(backendWith(jobs)))
  },
)

it("takes the report of any job for one of background work, but not that of the user's shell command", () => {
  const image = { source: "experimental_image_generate", jobID: "image_1", state: "completed", path: "a" }
  expect(originOf("synthetic", { metadata: image })).toBe("background")
  expect(originOf("synthetic", { metadata: { source: "shell" } })).toBe("synthetic")
})
