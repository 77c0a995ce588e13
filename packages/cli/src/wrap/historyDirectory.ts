/** Where the sessions of wrapped agents are kept. */
import * as Effect from "effect/Effect"
import { makePrivate, storeDirectory } from "@acp-lifetime/bridge/local/files"
import { type Problem, problem } from "../process/problem.ts"

/** Makes the directory if need be, and gives its path. */
export const historyDirectory: Effect.Effect<string, Problem> = Effect.try({
  try: () => makePrivate(storeDirectory()),
  catch: (error) => problem((error as Error).message),
})
