/** The Promise client, which is already connected. */
import type { Session, Submitted, Transcript } from "acp-lifetime/client"
import { clientOf } from "../localClient.ts"
import { expectIn } from "../timing.ts"
import { allEndings, measureWay } from "./way.ts"

async function firstTranscript(
  session: Session,
  lastTurns: number | undefined,
  matches: (transcript: Transcript) => boolean = () => true,
): Promise<Transcript> {
  for await (const transcript of session.watch({ lastTurns })) if (matches(transcript)) return transcript
  throw new Error("The watch ended.")
}

export const client = measureWay("client", async (_, home, prepared) => {
  const client = await clientOf(home, prepared)
  return async (subject, time, stack) => {
    const { id, lastWords } = subject
    for (const [action, lastTurns, endings] of [
      ["open", undefined, allEndings(subject)],
      ["end", 10, []],
    ] as const) {
      let opened: readonly [Session, Transcript] | undefined
      await time(action, async () => {
        const session = await client.open(id)
        opened = [session, await firstTranscript(session, lastTurns)]
      })
      expectIn(JSON.stringify(opened?.[1]), ...endings, lastWords)
      await opened?.[0].detach()
    }

    const session = await client.open(id)
    stack.defer(() => session.detach())
    let turn: Submitted | undefined
    let requestId = ""
    return {
      send: async (text) => (turn = await session.submit(text)),
      ended: async (words) => expectIn((await turn?.result)?.reply ?? "", words),
      steer: async (text) => expectIn((await session.steer(text))._tag, "Injected"),
      async asked() {
        const { requests } = await firstTranscript(session, 1, ({ requests }) => requests.length > 0)
        requestId = requests[0]?.requestId ?? ""
      },
      allow: async () => expectIn(await session.answer(requestId, "once"), "Answered"),
      stop: () => Promise.all([session.stop(), turn?.result]),
      async fork() {
        const fork = await session.fork()
        stack.defer(() => fork.detach())
        return fork.id
      },
      undo: () => session.undo({ last: 1 }),
    }
  }
})
