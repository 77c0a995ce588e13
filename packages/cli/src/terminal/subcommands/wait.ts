/** `acp-lifetime wait` */
import { openSession } from "../openSession.ts"
import { printResult } from "../result.ts"
import type { Input } from "../syntax.ts"

export async function wait({ first, flags }: Input<"wait">): Promise<number> {
  const session = await openSession(first, { isFollowing: true })
  const live = process.stderr.isTTY ? await import("../view/liveView.ts") : undefined
  const view = live?.showLive(session, { output: process.stderr, lastTurns: 1 })
  // If the session cannot be followed, the wait fails too and says why.
  view?.watching.catch(() => {})
  const result = await session.wait({ withTotals: flags.json ?? false })
  return printResult(session, result, { json: flags.json, isReplyShown: await view?.finish(result) })
}
