/** `acp-lifetime log` */
import type { Transcript } from "@acp-lifetime/client"
import { safeText } from "@acp-lifetime/shared/terminalText"
import { openSession } from "../openSession.ts"
import { countOf } from "../parse.ts"
import type { Input } from "../syntax.ts"
import { makePrinter, textOfPrompt } from "../view/printer.ts"
import { howToAnswer, showRequest } from "../view/requests.ts"
import { styleOf, withMargin } from "../view/style.ts"

export async function log({ first, flags: { follow = false, last } }: Input<"log">): Promise<number> {
  const lastTurns = countOf("last", last) ?? (follow ? 10 : undefined)
  const session = await openSession(first, { isFollowing: follow })
  const style = styleOf(process.stdout)
  const printer = makePrinter(style, { printsRunning: true })
  const shown = new Set<string>()
  const isNew = (id: string): boolean => !shown.has(id) && !!shown.add(id)

  /** What waits: the queue and the requests. */
  const pending = (transcript: Transcript): string =>
    [
      ...transcript.queue
        .filter(({ turnId }) => isNew(turnId))
        .map(({ request }) => style("dim", withMargin("queued: ", safeText(textOfPrompt(request))))),
      ...transcript.requests
        .filter(({ requestId }) => isNew(requestId))
        .map((request) => showRequest(request, style, transcript) + howToAnswer(session.id, request, style)),
    ].join("")

  for await (const transcript of session.watch({ lastTurns })) {
    const text = printer.next(transcript) + printer.lines(pending(transcript))
    const isLineOver = !follow || transcript.state._tag === "Idle"
    // A slow reader holds up the loop, which then skips to the latest transcript.
    await new Promise((resolve) => process.stdout.write(text + (isLineOver ? printer.endLine() : ""), resolve))
    if (!follow) break
  }
  return 0
}
