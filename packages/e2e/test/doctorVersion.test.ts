/** What `doctor` says of a server that is a release which the tests do not run on. */
import { expect, it } from "vitest"
import { createSandbox, startModel } from "../src/index.ts"
import { listen, runCommand } from "./cliSupport.ts"

it("notes an OpenCode that is newer than the tested releases, and still passes", async () => {
  await using model = await startModel()
  await using sandbox = await createSandbox({ model })
  // One body serves as the answer of every route that doctor calls.
  const body = JSON.stringify({ version: "2.99.0", type: "rpc.unavailable", data: [] })
  await using server = await listen((_, response) => response.end(body))
  const { code, stdout } = await runCommand(sandbox, ["doctor", "--server", server.url])
  expect([code, stdout]).toEqual([0, expect.stringMatching(/^note +version +OpenCode 2\.99\.0 is newer than/m)])
})
