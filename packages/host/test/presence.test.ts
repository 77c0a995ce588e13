import type { Sessions } from "@acp-lifetime/core"
import { Effect } from "effect"
import { expect, it } from "vitest"
import { eventually, startStage } from "./support.ts"

it("a remote editor stays attached while its link is cut, but no person follows it until it is back", async () => {
  await using stage = await startStage()
  await stage.session()
  const attendance = async () => {
    const found: Array<Sessions.Activity> = []
    const read: Sessions.Observer = ({ activity }) => Effect.map(activity, (now) => void found.push(now))
    await stage.run(Effect.scoped(stage.sessions().observe(read)))
    return found
  }
  expect(await attendance()).toMatchObject([{ attachments: 1, isFollowed: true }])
  stage.wire.unplug()
  await expect.poll(attendance, eventually).toMatchObject([{ attachments: 1, isFollowed: false }])
  stage.wire.plugIn(stage.url())
  await expect.poll(attendance, eventually).toMatchObject([{ attachments: 1, isFollowed: true }])
})
