/** Shows a session's work in a terminal as it happens, asks its requests, and takes what the user types. */
import type { ReadStream } from "node:tty"
import type { RunResult, Session, Transcript } from "@acp-lifetime/client"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import { formatTime } from "@acp-lifetime/shared/quantities"
import { safeLine, safeText } from "@acp-lifetime/shared/terminalText"
import { beforeExit, exit } from "../leaving.ts"
import { type Interview, interview } from "./interview.ts"
import { type Keyboard, openKeyboard } from "./keyboard.ts"
import { makePrinter } from "./printer.ts"
import { revealLine, showChoices, showRequest } from "./requests.ts"
import { liveScreen, plainScreen } from "./screen.ts"
import { describeActivity, describeSpending } from "./status.ts"
import { type Colour, commandFor, styleOf, withMargin } from "./style.ts"

export interface Options {
  readonly output: NodeJS.WriteStream
  /** Requests are asked here. Without it they are not shown. */
  readonly input?: ReadStream | undefined
  readonly lastTurns?: number | undefined
  /** Sends a line that is no answer, and gives a note for the user. Without it, keys are read only while a request waits. */
  readonly onMessage?: ((line: string) => Promise<string | undefined>) | undefined
}

export interface LiveView {
  /** Rejects if the session cannot be followed any more. */
  readonly watching: Promise<void>
  readonly note: (text: string, colour?: Colour) => void
  /** Draws the last of the work and a summary, and says whether the result's reply is on the screen. */
  readonly finish: (result: RunResult) => Promise<boolean>
}

/** The screen is drawn at most this often, however fast the model writes. */
const frameMillis = 40

export function showLive(session: Session, { output, input, lastTurns, onMessage }: Options): LiveView {
  const style = styleOf(output)
  const isPlain = process.env.TERM === "dumb"
  const draw = isPlain ? plainScreen(output) : liveScreen(output, style)
  const printer = makePrinter(style, { printsRunning: isPlain })
  const closed = new AbortController()
  const startedAt = performance.now()
  /** The requests for which an answer has been sent. */
  const answered = new Set<string>()
  let transcript: Transcript | undefined
  let keyboard: Keyboard | undefined
  let asking: Interview | undefined
  /** What was being asked when the present line was begun. The line never answers a request that came later. */
  let askedAtLineStart: Interview | undefined
  let isLineEmpty = true
  let frame: NodeJS.Timeout | undefined

  const elapsed = (): number => performance.now() - startedAt

  function status(shown: Transcript): string {
    const queue = shown.queue.length > 0 ? [`${shown.queue.length} queued`] : []
    const time = onMessage ? [] : [formatTime(Math.floor(elapsed() / 1000) * 1000)]
    const spent = describeSpending(shown.hasEarlierTurns ? shown.turns.slice(-1) : shown.turns)
    return [...time, ...spent, ...queue, describeActivity(shown) ?? (onMessage ? "idle" : "working")].join(" · ")
  }

  /** Moves on to the first request that is open, and gives the text that introduces it. */
  function askNext(shown: Transcript): string {
    const open = shown.requests.filter(({ requestId }) => !answered.has(requestId))
    if (!keyboard || open.some(({ requestId }) => requestId === asking?.request.requestId)) return ""
    const settled = asking ? style("dim", "That request needs no answer any more.\n") : ""
    const [request] = open
    asking = request && interview(request)
    if (!request) return settled
    if (!onMessage) {
      keyboard?.clear()
      isLineEmpty = true
    }
    const choices = request._tag === "PermissionAsked" ? showChoices(request, style) : ""
    return settled + showRequest(request, style, shown) + choices
  }

  function render(lines = "", mayAsk = false): void {
    if (closed.signal.aborted) return
    let text = printer.lines(lines)
    if (transcript) text += printer.next(transcript) + printer.lines(mayAsk ? askNext(transcript) : "")
    const typed = (asking || onMessage) && keyboard?.typed()
    const typing = typed ? { prompt: asking?.prompt() ?? "> ", ...typed, text: safeText(typed.text) } : undefined
    draw(text, { status: transcript && status(transcript), typing })
  }

  /** A request is asked a frame after the keyboard has been opened, when all that was typed ahead has been read. */
  function onFrame(): void {
    frame = undefined
    const opens = input && !keyboard && !closed.signal.aborted && (onMessage ?? transcript?.requests[0])
    if (opens) {
      keyboard = openKeyboard(input, output, isPlain, { onChange, onLine, onEnd })
      renderSoon()
    }
    render("", !opens)
  }

  const renderSoon = (): void => void (frame ??= setTimeout(onFrame, frameMillis))
  const note: LiveView["note"] = (text, colour = "dim") => render(style(colour, withMargin("", safeText(text))))
  const report = (error: unknown): void => note(messageOf(error), "red")

  function onChange(): void {
    if (isLineEmpty) askedAtLineStart = asking
    isLineEmpty = keyboard?.typed().text === ""
    render()
  }

  async function answer(asked: Interview, line: string): Promise<void> {
    if (asked !== asking) return note("That request needs no answer any more, so nothing was sent.")
    const decision = asked.take(line)
    if (!decision) return note(`  ${line}`)
    const { requestId } = asked.request
    answered.add(requestId)
    asking = undefined
    note(`→ ${revealLine(decision.label)}`, "cyan")
    renderSoon()
    try {
      const outcome = await session.answer(requestId, decision.answer)
      if (outcome === "AlreadySettled") note("That request had been settled already, so this answer did not count.")
    } catch (error) {
      answered.delete(requestId)
      throw error
    }
  }

  function onLine(line: string): void {
    const asked = isLineEmpty ? asking : askedAtLineStart
    isLineEmpty = true
    // A question's value may be a path, so only the commands that bear on a waiting turn are taken as commands there.
    const isCommand = (asked?.request._tag === "QuestionAsked" ? /^\/(stop|status|steer)\b/ : /^\//).test(line.trim())
    if (asked && !(onMessage && isCommand)) answer(asked, line).catch(report)
    else if (onMessage && line.trim() !== "") onMessage(line).then((text) => text && note(text), report)
  }

  /** The work goes on, and its requests wait. */
  const onEnd = (): unknown =>
    onMessage ? exit(0) : exit(4, `Left without an answer. To come back: ${commandFor("attach", session.id)}\n`)

  const clock = setInterval(renderSoon, 1000)
  function close(lines = ""): void {
    if (closed.signal.aborted) return
    closed.abort()
    clearInterval(clock)
    draw((transcript ? printer.next(transcript) : "") + printer.endLine() + lines, {})
    keyboard?.close()
  }
  beforeExit(close)

  async function watch(): Promise<void> {
    for await (transcript of session.watch({ lastTurns, signal: closed.signal })) renderSoon()
  }

  return {
    watching: watch(),
    note,
    finish: async (result) => {
      // The result may have overtaken the last updates.
      let last = transcript
      for await (last of session.watch({ lastTurns: transcript ? 2 : lastTurns })) break
      const before = transcript ? printer.next(transcript) : ""
      draw(before, {})
      transcript = last
      const spent = result.usage || result.cost ? [result] : (last?.turns.slice(-1) ?? [])
      const summary = [result.outcome, formatTime(elapsed()), ...describeSpending(spent), safeLine(session.id)]
      close(style("dim", `${summary.join(" · ")}\n`))
      const items = last?.turns.flatMap((turn) => turn.items) ?? []
      return items.some((item) => item._tag === "Message" && item.text === result.reply)
    },
  }
}
