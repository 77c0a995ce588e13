/** `acp-lifetime resume` */
import { openSession } from "../openSession.ts"
import { printReply } from "../result.ts"
import type { Input } from "../syntax.ts"
import { commandFor } from "../view/style.ts"

export async function resume({ first }: Input<"resume">): Promise<number> {
  const session = await openSession(first, { isFollowing: false })
  const wasPaused = await session.resume()
  printReply(wasPaused ? `Resumed. For the reply: ${commandFor("wait", session.id)}` : "This session is not paused.")
  return 0
}
