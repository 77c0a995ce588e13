import { expect } from "vitest"
import { differs, settled, usePair } from "./pair.ts"

const pair = usePair({ config: { providers: undefined, model: undefined } })

differs("No provider", async () => {
  const { stock, ours } = await pair.each(({ editor }) =>
    settled(editor.newSession().then(({ sessionId }) => editor.prompt(sessionId, "Hello"))),
  )
  expect([stock.result, ours.result]).toMatchObject([{ code: -32603 }, { code: -32000 }])
})

differs("`authenticate` with no login", async () => {
  const { stock, ours } = await pair.each(({ editor }) =>
    settled(editor.request("authenticate", { methodId: "opencode-login" })),
  )
  expect([stock.result, ours.result]).toEqual([{}, { code: -32000, message: expect.stringContaining("logged in") }])
})
