import { describe, expect, it } from "@effect/vitest"
import { nativeFramesFor } from "../src/internal/clients/nativeFrames.ts"

describe.each([1, 2] as const)("a relayed update for a v%i client", (version) => {
  const frames = nativeFramesFor({ version, capabilities: () => ({}), request: async () => ({}), notify: () => {} })
  const relay = (params: unknown) =>
    frames.message({ _tag: "Relayed", sessionId: "s", frameId: "m.0", method: "session/update", params })

  it("is sent unchanged", () => {
    const update = { sessionUpdate: "tool_call", toolCallId: "c", title: "Read" }
    expect(relay({ update })).toEqual([{ _tag: "Update", sessionId: "s", update }])
  })

  it("is not sent if its content was dropped for a slow client and could not be read back", () => {
    expect(relay(undefined)).toEqual([])
  })
})
