/** Ends the hosts of the first release that nobody uses, and takes over the stored work of each that has gone. */
import { earlierHostDirectories } from "@acp-lifetime/bridge/local/files"
import { askHost, statusOfHosts } from "@acp-lifetime/bridge/local/hosts"
import { Journal } from "@acp-lifetime/core"
import { Inbox } from "@acp-lifetime/host"
import * as Effect from "effect/Effect"
import { makeEarlierStores } from "../store/earlierStores.ts"

const lookEvery = "2 seconds"

/** Such a host refuses by itself if it has work. A listening one belongs to the terminal in which the user runs it. */
export const endUnusedEarlierHosts: Effect.Effect<void> = Effect.promise(async () => {
  const running = await statusOfHosts(earlierHostDirectories().filter(({ kind }) => kind === "background"))
  const unused = running.filter(({ status }) => status?.clients === 0)
  await Promise.allSettled(unused.map((host) => askHost(host, { _tag: "Shutdown", force: false })))
})

/** Moves the journal of each such host when it exits, and lists its stored work. This ends when none is left. */
export const adoptWorkOfEarlierHosts: Effect.Effect<void, never, Inbox.Inbox | Journal.Journal> = Effect.gen(
  function* () {
    const { migrate } = makeEarlierStores()
    const [inbox, journal] = [yield* Inbox.Inbox, yield* Journal.Journal]
    const countHosts = Effect.promise(async () => (await statusOfHosts(earlierHostDirectories())).length)
    for (let running = yield* countHosts; running > 0;) {
      yield* Effect.sleep(lookEvery)
      if ((yield* countHosts) === running) continue
      running = (yield* migrate).length
      const sessionIds = yield* Effect.orElseSucceed(journal.sessions ?? Effect.succeed([]), () => [])
      yield* Effect.forEach(sessionIds, inbox.reread, { discard: true })
    }
  },
)
