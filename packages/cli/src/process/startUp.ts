/** Finishes the start of a process that has loaded its code, and that will run for as long as the editor. */
import * as Effect from "effect/Effect"
import module from "node:module"

let ended = false

export const endStartUp: Effect.Effect<void> = Effect.sync(() => {
  if (ended) return
  ended = true
  // Node would write the cache at exit, which a killed agent never reaches. V8 refuses a cache made under other flags,
  // so this comes first.
  module.flushCompileCache?.()
  // Without these flags the heap grows with a burst of output. `npm run bench -- --only stalled` shows the difference.
  process
    .getBuiltinModule("node:v8")
    .setFlagsFromString("--semi-space-growth-factor=1 --no-maglev --heap-growing-percent=30")
})
