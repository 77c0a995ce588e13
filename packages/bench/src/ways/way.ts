/** The actions that every way in has, and the one script by which all of them are timed. */
import { Latch } from "@acp-lifetime/e2e"
import type { Bench, Measure } from "../bench.ts"
import { inRotation, used } from "../contestants.ts"
import { guardedCommand, type Home } from "../home.ts"
import { endOfTurn, type LongSession } from "../longSession.ts"
import { prose } from "../prose.ts"
import { halfOfRounds } from "../sizes.ts"
import { expectIn, timed } from "../timing.ts"

/** A stored session, and the last words that it has now. */
export interface Subject extends LongSession {
  readonly lastWords: string
}

/** A session that is open in one way. Each action resolves once that way has confirmed it. */
export interface Thread {
  /** Sends a prompt, and need not wait for anything. */
  send(text: string): Promise<unknown>
  /** Waits until the turn has ended, and fails unless its reply is shown with these words. */
  ended(words: string): Promise<unknown>
  steer(text: string): Promise<unknown>
  /** Waits until a permission request is shown. */
  asked(): Promise<unknown>
  allow(): Promise<unknown>
  stop(): Promise<unknown>
  /** Gives the new session's id, or a text that has it. */
  fork(): Promise<string>
  undo(): Promise<unknown>
}

/** Times one action, and adds the figure to the row with this name. */
export type Time = (action: string, work: () => Promise<unknown>) => Promise<void>

/** Opens a session that no client has open, and times that. The session stays open until `stack` ends. */
export type Open = (subject: Subject, time: Time, stack: AsyncDisposableStack) => Promise<Thread>

/** The last words of all stored turns, for a way that shows a whole session. */
export const allEndings = ({ turns }: LongSession): Array<string> =>
  Array.from({ length: turns }, (_, turn) => endOfTurn(turn))

/** The measures share their sessions, and each adds turns to them. */
const lastWordsOf = new Map<string, string>()
let replies = 0

async function act({ model }: Bench, home: Home, id: string, thread: Thread, time: Time): Promise<void> {
  const nextWords = (): string => `This is reply ${++replies}.`
  const reply = (words: string): string => `${prose(replies, 300)}\n\n${words}`
  /** Begins a turn that the model holds open. */
  async function begin(...after: ReadonlyArray<string>) {
    const hold = new Latch()
    const script = model.script([["Working. ", { hold }], ...after])
    await thread.send(script.marker)
    await timed(() => hold.reached)
    return { hold, script }
  }

  const steered = nextWords()
  const held = await begin(reply(steered))
  const advice = `Nimm Tabs, bitte — ${replies}`
  await time("steer", () => thread.steer(advice))
  held.hold.open()
  await timed(() => thread.ended(steered))
  expectIn((await held.script.request(1)).last, advice)

  const allowed = nextWords()
  const asking = model.script([{ tool: "shell", input: { command: guardedCommand } }, reply(allowed)])
  await thread.send(asking.marker)
  await timed(() => thread.asked())
  await time("answer", () => Promise.all([thread.allow(), asking.request(1)]))
  await timed(() => thread.ended(allowed))

  const request = await (await begin()).script.request()
  await time("stop", () => Promise.all([thread.stop(), request.outcome]))

  const [kept, undone] = [nextWords(), nextWords()]
  for (const words of [kept, undone]) {
    const { marker } = model.script([reply(words)])
    await time("send", () => thread.send(`${marker} ${prose(replies, 80)}`).then(() => thread.ended(words)))
  }

  let named = ""
  await time("fork", async () => (named = await thread.fork()))
  const fork = named.match(/ses_\w+/g)?.find((each) => each !== id)
  if (fork === undefined) throw new Error(`The fork was not named: ${named}`)
  expectIn(await home.command("log", fork, "--last", "1"), undone)

  await time("undo", () => thread.undo())
  expectIn(await home.command("log", id, "--last", "1"), kept)
  lastWordsOf.set(id, kept)
}

/** Gives a `Time` whose rows belong to this way, at this size. */
export const timeFor =
  ({ samples }: Bench, way: string, size: string): Time =>
  async (action, work) =>
    samples.add(`${way} ${action}`, size, await timed(work))

/** `prepare` gives `undefined` if the way cannot be measured on this machine. */
export const measureWay =
  (
    way: string,
    prepare: (bench: Bench, home: Home, stack: AsyncDisposableStack) => Promise<Open | undefined>,
  ): Measure =>
  async (bench) => {
    const { home, sessions } = await bench.running(used)
    // The host must know a session's launch, as it does for one that was made through it.
    for (const { id } of Object.values(sessions)) {
      await using agent = await home.editor()
      await agent.editor.request("session/resume", { sessionId: id, cwd: home.sandbox.project, mcpServers: [] })
      await agent.closeSession(id)
    }
    await using prepared = new AsyncDisposableStack()
    const open = await prepare(bench, home, prepared)
    if (!open) return
    await inRotation(Object.entries(sessions), halfOfRounds(bench.sizes), async ([size, session]) => {
      await using stack = new AsyncDisposableStack()
      const time = timeFor(bench, way, size)
      const lastWords = lastWordsOf.get(session.id) ?? endOfTurn(session.turns - 1)
      await act(bench, home, session.id, await open({ ...session, lastWords }, time, stack), time)
    })
  }
