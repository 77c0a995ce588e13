/** What the launcher of a private OpenCode tells the calls that meet the server as it dies. */
import { expect, it } from "@effect/vitest"
import { Effect } from "effect"
import { httpLayer } from "../src/internal/launcher/httpClient.ts"
import { privateServer } from "../src/internal/launcher/privateServer.ts"
import { createSandbox, startModel } from "@acp-lifetime/e2e"
import { recordedBinary } from "../../e2e/test/cliSupport.ts"

it("says how a server has ended, and from then on gives its successor", async () => {
  await using model = await startModel()
  await using sandbox = await createSandbox({ model })
  const binary = await recordedBinary(sandbox, "bin/opencode")
  await Effect.gen(function* () {
    const server = yield* privateServer({
      path: binary.path,
      setting: "the test",
      cwd: sandbox.project,
      wholeEnv: sandbox.env,
    })
    const first = yield* server
    process.kill(binary.starts()[0]!.pid, "SIGKILL")
    expect(yield* first.ended!).toBe("The OpenCode server was killed. It is started again when needed.")
    expect(yield* server).not.toBe(first)
    expect(binary.starts()).toHaveLength(2)
  }).pipe(Effect.scoped, Effect.provide(httpLayer), Effect.runPromise)
}, 120_000)
