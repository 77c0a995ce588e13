/** `acp-lifetime answer` */
import type { Request, Session, Transcript } from "@acp-lifetime/client"
import { openSession } from "../openSession.ts"
import { UsageError } from "../parse.ts"
import type { Input } from "../syntax.ts"
import { decide } from "../typedAnswer.ts"
import { howToAnswer, revealLine, showRequest, tagOf } from "../view/requests.ts"
import { commandFor, styleOf } from "../view/style.ts"

async function transcriptOf(session: Session): Promise<Transcript> {
  for await (const transcript of session.watch({ lastTurns: 1 })) return transcript
  throw new Error("The session has been closed.")
}

export async function answer({ first, rest, flags }: Input<"answer">): Promise<number> {
  const session = await openSession(first, { isFollowing: false })
  const transcript = await transcriptOf(session)
  const { requests } = transcript
  if (requests.length === 0) {
    throw new Error(`This session has no open request. To see where it stands: ${commandFor("log", session.id)}`)
  }
  const isNamed = (request: Request): boolean =>
    flags.request === undefined || flags.request === request.requestId || flags.request.toLowerCase() === tagOf(request)
  const named = requests.filter(isNamed)
  const [request, ...others] = named
  const show = (shown: ReadonlyArray<Request>, stream: NodeJS.WriteStream): void => {
    const style = styleOf(stream)
    stream.write(
      shown.map((each) => showRequest(each, style, transcript) + howToAnswer(session.id, each, style)).join("\n"),
    )
  }

  if (request && rest.length === 0) {
    show(named, process.stdout)
    return 0
  }
  if (!request || others.length > 0) {
    show(requests, process.stderr)
    if (!request) throw new UsageError(`The request ${flags.request} is not open. Those above are.`)
    throw new UsageError(
      `Nothing was answered, because ${requests.length} requests are open. Name one, as shown above.`,
    )
  }

  const decision = decide(request, rest)
  if ((await session.answer(request.requestId, decision.answer)) === "AlreadySettled") {
    throw new Error("That request has just been settled elsewhere, so this answer did not count.")
  }
  const style = styleOf(process.stdout)
  process.stdout.write(
    `${showRequest(request, style, transcript)}${style("cyan", `→ ${revealLine(decision.label)}`)}\n`,
  )
  return 0
}
