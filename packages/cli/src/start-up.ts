/** What a process does once it has loaded its code, and will now live as long as the editor. */
import * as Effect from "effect/Effect"
import module from "node:module"

let ended = false

/** Writes Node's compile cache. Node itself would write it at exit, which a killed agent never reaches. */
export const endStartUp: Effect.Effect<void> = Effect.sync(() => {
  if (!ended) module.flushCompileCache?.()
  ended = true
})
