/** Ends the background hosts of the first release that nobody uses, so that their journals can move into the store. */
import { earlierHostDirectories } from "@acp-lifetime/bridge/local/files"
import { askHost, statusOfHosts } from "@acp-lifetime/bridge/local/hosts"
import * as Effect from "effect/Effect"

/** Such a host refuses by itself if it has work. A listening one belongs to the terminal in which the user runs it. */
export const endUnusedEarlierHosts: Effect.Effect<void> = Effect.promise(async () => {
  const running = await statusOfHosts(earlierHostDirectories().filter(({ kind }) => kind === "background"))
  const unused = running.filter(({ status }) => status?.clients === 0)
  await Promise.allSettled(unused.map((host) => askHost(host, { _tag: "Shutdown", force: false })))
})
