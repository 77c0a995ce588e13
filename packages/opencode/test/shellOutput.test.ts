import { expect, it } from "@effect/vitest"
import { Effect, Fiber, Stream } from "effect"
import { TestClock } from "effect/testing"
import { shellOutput } from "../src/internal/tools/shellOutput.ts"

it.effect("finds a shell that has reported no id, and reads on from the same byte after a failed poll", () =>
  Effect.gen(function* () {
    const replies = [
      [],
      [{ id: "sh", command: "make", metadata: { sessionID: "ses" } }],
      { output: "one", cursor: 3, size: 3 },
      undefined,
      { output: "two", cursor: 6, size: 6 },
    ]
    const requests: Array<string> = []
    const json = ({ path, query }: any) =>
      Effect.suspend(() => {
        const data = replies[requests.push([...path, ...Object.values(query ?? {})].join("/")) - 1]
        return data ? Effect.succeed({ data }) : Effect.fail("unavailable")
      })
    const output = shellOutput({ json } as any, { directory: "/", sessionId: "ses", input: { command: "make" } } as any)
    const reading = yield* Effect.forkChild(Stream.runCollect(Stream.take(output, 2)))
    yield* TestClock.adjust("1 minute")
    expect(yield* Fiber.join(reading)).toEqual(["one", "two"])
    expect(requests).toEqual(["shell", "shell", "shell/sh/output/0", "shell/sh/output/3", "shell/sh/output/3"])
  }),
)
