/** `acp-lifetime opencode` on stdio, for the arguments that `usual-flags.ts` recognises. */
import * as Effect from "effect/Effect"
import { version } from "../../../package.json" with { type: "json" }
import { makeAgent, serveStdio } from "./agent.ts"
import { runProgram } from "./program.ts"
import { openServer } from "./server.ts"
import { type Input, targetOf } from "./target.ts"

const serve = Effect.fnUntraced(function* (flags: Input) {
  const target = yield* targetOf(flags)
  const server = yield* openServer(target)
  yield* serveStdio(makeAgent({ server, binary: target.binary, version, budget: undefined }))
}, Effect.scoped)

export const runUsualAgent = (flags: Input): void => runProgram(serve(flags))
