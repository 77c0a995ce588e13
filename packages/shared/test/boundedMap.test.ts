import { expect, it } from "@effect/vitest"
import { BoundedMap } from "../src/boundedMap.ts"

it("forgets the entry that was set longest ago", () => {
  const map = new BoundedMap<string, number>(2).set("a", 1).set("b", 2).set("a", 3).set("c", 4)
  expect(Object.fromEntries(map)).toEqual({ a: 3, c: 4 })
})
