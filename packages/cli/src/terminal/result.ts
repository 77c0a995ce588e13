/** Prints how work has ended, for `run` and `wait`. */
import type { RunResult, Session } from "@acp-lifetime/client"
import { safeLine, safeText } from "@acp-lifetime/shared/terminalText"
import { howToAnswer, showRequest } from "./view/requests.ts"
import { commandFor, styleOf } from "./view/style.ts"

const exitCodes: Readonly<Record<RunResult["outcome"], number>> = {
  done: 0,
  failed: 1,
  unmet: 1,
  budget: 3,
  paused: 3,
  refused: 4,
  waiting: 4,
  cancelled: 130,
}

/** JSON may hold these characters as they are, and a terminal would obey them. */
const escaped = (json: string): string =>
  json.replaceAll(/[\p{Cc}\p{Bidi_Control}]/gu, (each) => `\\u${each.charCodeAt(0).toString(16).padStart(4, "0")}`)

export const printJson = (value: object): void => void process.stdout.write(`${escaped(JSON.stringify(value))}\n`)

/** A pipe gets the text as it is. */
export function printReply(text: string): void {
  const shown = process.stdout.isTTY ? safeText(text) : text
  if (shown !== "") process.stdout.write(shown.endsWith("\n") ? shown : `${shown}\n`)
}

/** A plain prompt that has met a usage limit leaves no pause behind, and so nothing to resume. */
async function howToGoOn(session: Session): Promise<string> {
  if ((await session.state())._tag === "Paused") return `To try at once: ${commandFor("resume", session.id)}`
  return `To go on later: ${commandFor("send", session.id)} Continue\nA run with --detach waits for the reset by itself.`
}

async function explain(session: Session, result: RunResult, isEphemeral: boolean): Promise<string> {
  const { outcome, reason = "", requests, rounds } = result
  const style = styleOf(process.stderr)
  if (requests.length > 0) {
    return requests.map((each) => showRequest(each, style) + howToAnswer(session.id, each, style)).join("\n")
  }
  const opening = outcome === "unmet" && rounds > 1 ? `The check still fails after ${rounds} rounds. ` : ""
  const next = outcome === "paused" && !isEphemeral ? `\n${await howToGoOn(session)}` : ""
  return `acp-lifetime: ${outcome}: ${safeText(opening + reason)}${next}\n`
}

function tellOfShells({ sessionId, leftRunning }: RunResult, isEphemeral: boolean): void {
  if (!leftRunning) return
  const commands = leftRunning.map(safeLine).join("; ")
  const next = isEphemeral ? "It ends now, with this command." : `To end it: ${commandFor("stop", sessionId)}`
  process.stderr.write(`acp-lifetime: this was left running in the background: ${commands}\n${next}\n`)
}

/** Gives the exit code. `isReplyShown` says that the live view has put the reply on the screen. */
export async function printResult(
  session: Session,
  result: RunResult,
  { json = false, isReplyShown = false, isEphemeral = false },
): Promise<number> {
  if (json) printJson({ ...result, usage: result.usage ?? null, cost: result.cost ?? null })
  else if (!(isReplyShown && process.stdout.isTTY)) printReply(result.reply)
  if (result.outcome !== "done") process.stderr.write(await explain(session, result, isEphemeral))
  tellOfShells(result, isEphemeral)
  return exitCodes[result.outcome]
}
