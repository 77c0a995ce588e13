/** `acp-lifetime send` */
import { openSession } from "../openSession.ts"
import { promptOf, UsageError } from "../parse.ts"
import { printReply } from "../result.ts"
import type { Input } from "../syntax.ts"
import { commandFor } from "../view/style.ts"

export async function send({ first, rest, flags }: Input<"send">): Promise<number> {
  const text = await promptOf(rest.join(" "))
  if (text.trim() === "")
    throw new UsageError(`Give a message, as in: acp-lifetime send ${first} "Now update the docs"`)
  const session = await openSession(first, { isFollowing: false })
  const name = /^\s*\/(\S+)/.exec(text)?.[1]?.toLowerCase()
  const isCommand = async (): Promise<boolean> =>
    name !== undefined && (await session.commands.list()).some((each) => each.name.toLowerCase() === name)
  const sent = flags.steer && !(await isCommand()) ? await session.steerOrSubmit(text) : await session.send(text)
  if (sent._tag === "Answered") printReply(sent.text)
  else if (sent._tag === "Steered") printReply("Added to the running turn.")
  else {
    const isQueued = (await session.queue.list()).some(({ turnId }) => turnId === sent.turnId)
    printReply(`${isQueued ? "Queued" : "Started"}. For the reply: ${commandFor("wait", session.id)}`)
  }
  return 0
}
