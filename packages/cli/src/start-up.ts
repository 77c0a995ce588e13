/** Node's settings for a process that has loaded its code, and will now live as long as the editor. */
import * as Effect from "effect/Effect"
import module from "node:module"

let ended = false

export const endStartUp: Effect.Effect<void> = Effect.sync(() => {
  if (ended) return
  ended = true
  // Node would write the cache at exit, which a killed agent never reaches, and V8 refuses one made under other flags.
  module.flushCompileCache?.()
  // One burst of events would grow the young generation by 30 MB, and the mid-tier compiler takes another 10.
  // Large tool results would let the old generation grow to four times its size between two collections.
  process
    .getBuiltinModule("node:v8")
    .setFlagsFromString("--semi-space-growth-factor=1 --no-maglev --heap-growing-percent=30")
})
