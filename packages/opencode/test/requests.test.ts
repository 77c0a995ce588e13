/** How many requests the real server is sent while a user waits. */
import { describe, expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { afterAll, beforeAll } from "vitest"
import { startHost } from "./host.ts"
import { startWorld, versions, type World } from "./world.ts"

describe.each(versions)("on OpenCode %s", (version) => {
  let world: World
  beforeAll(async () => void (world = await startWorld(version)))
  afterAll(() => world[Symbol.asyncDispose]())

  it.live("a new session is read with one request, until something happens in it", () =>
    Effect.gen(function* () {
      const paths: Array<string> = []
      const host = yield* startHost(world, ({ url }) => (paths.push(new URL(url).pathname), false))
      const { marker } = world.model.script(() => "Hi")
      const other = yield* host.create(marker)
      /** The stream is in order, so it has shown all earlier events once it has shown this title. */
      const catchUp = (count: number) =>
        Effect.andThen(
          Effect.promise(() => world.server.api("PATCH", `/api/session/${other.id}`, { title: `Title ${count}` })),
          other.seen("TitleChanged", count),
        )
      const { id } = yield* host.backend.create({ directory: world.sandbox.project })
      yield* catchUp(1)

      paths.length = 0
      const snapshot = yield* host.backend.snapshot(id, { after: 0 })
      expect(paths).toEqual([`/api/session/${id}`])
      const stranger = yield* startHost(world)
      expect(snapshot).toEqual(yield* stranger.backend.snapshot(id, { after: 0 }))

      yield* Effect.promise(() =>
        world.server.api("POST", `/api/session/${id}/prompt`, { text: "Later", resume: false }),
      )
      yield* catchUp(2)
      expect((yield* host.backend.snapshot(id, { after: 0 })).events).toMatchObject([{ _tag: "InputAdmitted" }])
    }),
  )
})
