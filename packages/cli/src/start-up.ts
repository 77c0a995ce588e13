/** Node's settings for a process that has loaded its code, and will now live as long as the editor. */
import * as Effect from "effect/Effect"
import module from "node:module"

let ended = false

export const endStartUp: Effect.Effect<void> = Effect.sync(() => {
  if (ended) return
  ended = true
  // Node would write the cache at exit, which a killed agent never reaches, and V8 refuses one made under other flags.
  module.flushCompileCache?.()
  // One burst of events would grow the young generation by 30 MB. Large tool results would let the old generation grow
  // to four times its size between two collections. The top-tier compiler costs more memory and time than its code saves
  // in a program that mostly waits, so the mid-tier one works alone if this Node has it.
  const compiler = Object(process.config.variables).v8_enable_maglev ? "--maglev --no-turbofan" : ""
  process
    .getBuiltinModule("node:v8")
    .setFlagsFromString(`--semi-space-growth-factor=1 --heap-growing-percent=30 ${compiler}`)
})
