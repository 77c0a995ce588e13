import { expect, it } from "@effect/vitest"
import { capacity, registry, touch } from "../src/internal/registry.ts"

it("drops the least recently used session beyond its capacity", () => {
  touch("kept").fence = "armed"
  for (let index = 1; index < capacity; index++) touch(`session ${index}`)
  touch("kept")
  touch("one more")
  expect(registry.sessions.size).toBe(capacity)
  expect(registry.sessions.has("session 1")).toBe(false)
  expect(registry.sessions.get("kept")).toEqual({ fence: "armed" })
})
