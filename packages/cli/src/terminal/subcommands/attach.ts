/** `acp-lifetime attach` */
import { excerpt } from "@acp-lifetime/shared/excerpt"
import { beforeExit, exit, onInterrupt } from "../leaving.ts"
import { openSession } from "../openSession.ts"
import { UsageError } from "../parse.ts"
import type { Input } from "../syntax.ts"
import { showLive } from "../view/liveView.ts"
import { commandFor } from "../view/style.ts"

const keys = "Enter sends or queues. /steer TEXT joins the running turn, /stop cancels, /help lists all. Ctrl-D leaves."

export async function attach({ first }: Input<"attach">): Promise<number> {
  const { stdin, stdout } = process
  if (!stdin.isTTY || !stdout.isTTY) {
    throw new UsageError("attach needs a terminal. In a script, use log --follow, send, answer and wait.")
  }
  const session = await openSession(first, { isFollowing: true })

  async function onMessage(line: string): Promise<string | undefined> {
    const word = line.trim().toLowerCase()
    if (word === "/exit" || word === "/quit") return exit(0)
    if (word === "/help") {
      const commands = await session.commands.list()
      return [...commands.map(({ name, description = "" }) => `/${name.padEnd(10)} ${description}`), keys].join("\n")
    }
    const sent = await session.send(line)
    if (sent._tag === "Answered") return `> ${line}\n${sent.text}`
    const isQueued = (await session.queue.list()).some(({ turnId }) => turnId === sent.turnId)
    return isQueued ? `Queued: ${excerpt(line)}` : undefined
  }

  beforeExit(() => stdout.write(`Nothing was stopped. To come back: ${commandFor("attach", session.id)}\n`))
  onInterrupt(() => exit(0))
  const view = showLive(session, { output: stdout, input: stdin, lastTurns: 5, onMessage })
  view.note(keys)
  await view.watching
  return 0
}
