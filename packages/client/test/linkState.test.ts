import { expect, it } from "vitest"
import type { LinkState } from "../src/index.ts"
import { directory, startHost } from "./support.ts"

it("tells when it is offline, online again, and turned away for good", async () => {
  let isAdmitted = true
  const host = await startHost({ authorize: () => isAdmitted })
  const states: Array<LinkState> = []
  await host.join({ onLinkState: (state) => states.push(state) })
  host.cut()
  await expect.poll(() => states, { timeout: 20_000 }).toEqual([{ _tag: "Offline" }, { _tag: "Online" }])
  isAdmitted = false
  host.cut()
  await expect
    .poll(() => states[3], { timeout: 20_000 })
    .toMatchObject({ _tag: "Lost", error: { reason: "unauthorized" } })
})

it("replaces a socket that has gone silent when it is asked to reconnect", async () => {
  const host = await startHost()
  const states: Array<string> = []
  const client = await host.join({ onLinkState: ({ _tag }) => states.push(_tag) })
  host.loseAnswers()
  const created = client.create({ directory })
  client.reconnect()
  await created
  expect(states).toEqual(["Offline", "Online"])
  expect(await host.count("create")).toBe(1)
}, 25_000)

it("drops an attempt that hangs when it is asked to reconnect", async () => {
  const hanging = Promise.withResolvers<void>()
  let attempts = 0
  const host = await startHost({
    authorize: () => ++attempts !== 2 || new Promise<boolean>(() => hanging.resolve()),
  })
  const client = await host.join()
  host.cut()
  await hanging.promise
  client.reconnect()
  expect(await client.create({ directory })).toMatchObject({ directory })
}, 14_000)
