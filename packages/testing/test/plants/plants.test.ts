import { readFileSync } from "node:fs"
import { join } from "node:path"
import { expect, it } from "vitest"
import { quick } from "../../../core/test/search/bounds.ts"
import { plants } from "./plants.ts"

// `npm run plants` is too slow for every change, so this tells a change at once that it has made a plant stale.
it.each(plants)("the planted fault still applies: $name", ({ file, find, scene }) => {
  const source = readFileSync(join(import.meta.dirname, "../../..", file), "utf8").replaceAll("\r\n", "\n")
  expect(source.split(find).length - 1, `the places in ${file} that hold ${find}`).toBe(1)
  if (scene) expect(quick.map(({ name }) => name)).toContain(scene)
})
