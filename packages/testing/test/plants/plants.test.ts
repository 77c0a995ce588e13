import { expect, it } from "vitest"
import { quick } from "../../../core/test/search/bounds.ts"
import { placesOf, plants } from "./plants.ts"

// `npm run plants` is too slow for every change, so this tells a change at once that it has made a plant stale.
it.each(plants)("the planted fault still applies: $name", (plant) => {
  const { file, find, scene } = plant
  expect(placesOf(plant), `the places in ${file} that hold ${find}`).toBe(1)
  if (scene) expect(quick.map(({ name }) => name)).toContain(scene)
})
