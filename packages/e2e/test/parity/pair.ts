/** Stock `opencode acp` and our command side by side, each with a model, a home and a server of its own. */
import { readFileSync } from "node:fs"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { afterAll, beforeAll, expect, it } from "vitest"
import {
  createSandbox,
  Editor,
  type Frame,
  type Launch,
  lifetimeAgent,
  type Replies,
  RpcError,
  type Sandbox,
  type SandboxOptions,
  type ScriptedModel,
  startModel,
  stockAgent,
  unanswered,
} from "../../src/index.ts"
import { type Item, normalised, screenOf, type Thread } from "./screen.ts"

export interface Side {
  readonly editor: Editor
  readonly model: ScriptedModel
  readonly sandbox: Sandbox
  readonly greeting: Acp.InitializeResponse
}

/** All that a scenario left behind, normalised. */
export interface Seen<A> {
  readonly result: A
  readonly threads: ReadonlyArray<Thread>
  /** Those of all threads. A replay is no part of them: see `reload`. */
  readonly items: ReadonlyArray<Item>
  /** The model's last request, without the system prompt. */
  readonly sent: ReadonlyArray<unknown>
}

export type Scenario<A> = (side: Side) => Promise<A>

export interface Pair {
  /** Runs a scenario through both agents, and returns what each left behind. */
  each<A>(scenario: Scenario<A>): Promise<{ readonly stock: Seen<A>; readonly ours: Seen<A> }>
  /**
   * The same, but both must leave the same. The caller still asserts on it, since two blanks are equal too.
   * Fields named in `except` differ on purpose, and are not compared.
   */
  same<A>(scenario: Scenario<A>, except?: ReadonlyArray<string>): Promise<Seen<A>>
}

export interface PairOptions extends Omit<SandboxOptions, "model"> {
  readonly capabilities?: Acp.ClientCapabilities
}

function withoutReplays(frames: ReadonlyArray<Frame>): Array<Frame> {
  let load: Frame | undefined
  return frames.filter((frame) => {
    if (frame.method === "session/load") load = frame
    else if (frame.from === "agent" && frame.method === undefined && frame.id === load?.id) load = undefined
    return load === undefined
  })
}

async function watch<A>(side: Side, scenario: Scenario<A>): Promise<Seen<A>> {
  const { editor, model, sandbox } = side
  const [firstFrame, firstRequest] = [editor.frames.length, model.requests.length]
  editor.onPermission(unanswered)
  editor.onElicitation(unanswered)
  const result = await scenario(side)
  const messages = model.requests.slice(firstRequest).at(-1)?.messages ?? []
  const threads = screenOf(withoutReplays(editor.frames.slice(firstFrame)))
  const seen = normalised({ a: threads, b: result, c: messages.filter(({ role }) => role !== "system") }, sandbox.root)
  return { threads: seen.a, items: seen.a.flatMap(({ items }) => items), result: seen.b, sent: seen.c }
}

/** Starts the two agents for the tests of the calling file. */
export function usePair({ capabilities, ...options }: PairOptions = {}): Pair {
  const resources = new AsyncDisposableStack()
  let sides: readonly [Side, Side]

  async function start(agent: (sandbox: Sandbox) => Launch): Promise<Side> {
    const model = resources.use(await startModel())
    const sandbox = resources.use(await createSandbox({ ...options, model }))
    const editor = resources.use(new Editor(agent(sandbox)))
    return { model, sandbox, editor, greeting: await editor.initialize(capabilities) }
  }

  beforeAll(async () => void (sides = await Promise.all([start(stockAgent), start(lifetimeAgent)])))
  afterAll(() => resources.disposeAsync())

  async function each<A>(scenario: Scenario<A>) {
    const [stock, ours] = await Promise.all([watch(sides[0], scenario), watch(sides[1], scenario)])
    return { stock, ours }
  }

  return {
    each,
    async same(scenario, except = []) {
      const { stock, ours } = await each(scenario)
      const compared = (seen: object): unknown =>
        JSON.parse(JSON.stringify({ ...seen, items: [] }, (key, value) => (except.includes(key) ? undefined : value)))
      expect(compared(ours)).toEqual(compared(stock))
      return ours
    },
  }
}

const documented = readFileSync(new URL("../../../../docs/reference/wire.md", import.meta.url), "utf8")

/** The test of a deliberate difference. `name` must start an item in docs/reference/wire.md. */
export function differs(name: string, test: () => Promise<void>): void {
  it(`differs on purpose: ${name}`, async () => {
    await test()
    expect(documented).toContain(`\n- **${name}** `)
  })
}

export interface Refusal {
  readonly code: number
  readonly message: string
}

/** A request's result, or as much of its error as an editor shows. */
export const settled = <A>(call: Promise<A>): Promise<A | Refusal> =>
  call.catch((error: unknown) => {
    if (error instanceof RpcError) return { code: error.code, message: error.message }
    throw error
  })

/** One scripted turn, in a new session unless one is given. */
export async function turn({ editor, model }: Pick<Side, "editor" | "model">, replies: Replies, session?: string) {
  const sessionId = session ?? (await editor.newSession()).sessionId
  return { sessionId, answer: await settled(editor.prompt(sessionId, model.script(replies).marker)) }
}

/** Closes a session and loads it, and returns the answer with what the editor was shown before it. */
export async function reload(editor: Editor, sessionId: string, cwd = editor.cwd) {
  await editor.request("session/close", { sessionId })
  const from = editor.frames.length
  const load = editor.loadSession(sessionId, { cwd })
  const [response, { index }] = await Promise.all([load, editor.responseTo(load)])
  const [thread, ...others] = screenOf(editor.frames.slice(from, index))
  return { response, items: thread?.items ?? [], plan: thread?.plan, others }
}

/** A replay without the line that says how a turn was stopped, which stock does not have. */
export const withoutEnding = <A>(items: ReadonlyArray<A>): Array<A> =>
  items.filter((item) => !/"The turn (was stopped|ended, because a request was declined)\./.test(JSON.stringify(item)))
