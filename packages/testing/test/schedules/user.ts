/** What the user and the outside world can do to a session, through the ACP agent and the link to the backend. */
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Effect } from "effect"
import type { Stage } from "./cast.ts"
import { connectEditor } from "./editor.ts"
import { isOpen, type Message, type Prompt } from "./referee.ts"
import { patience, type Time } from "./time.ts"
import type { Weather } from "./weather.ts"

export const makeUser = Effect.fnUntraced(function* ({ dice, plan, referee }: Stage, time: Time, weather: Weather) {
  const backend = yield* ScriptedBackend.ScriptedBackend
  const { link } = backend
  // After an outage, work that was stopped long before may be shown, and end as `cancelled`.
  const connect = connectEditor(plan.version, { shared: plan.weather === "hostile" })
  let client = yield* connect
  const sessionId = yield* client.newSession()
  const keyed: Array<{ readonly prompt: Prompt; readonly text: string }> = []
  let asksSeen = 0
  let ids = 0

  const pass = (millis: number, done: () => boolean = () => false): Effect.Effect<void> =>
    time.pass(millis, () => {
      referee.review()
      return referee.breach !== undefined || done()
    })

  const message = (id: string, kind: Message["kind"], owner?: Prompt): Message => {
    const added: Message = { id, kind, owner, epoch: referee.epoch }
    referee.messages.set(id, added)
    return added
  }

  const submit = Effect.fnUntraced(function* (kind: Prompt["kind"], id: string = `${kind}${++ids}`) {
    const prompt: Prompt = { id, kind, client }
    const text = kind === "prompt" ? id : kind === "cut" ? dice.pick(["/undo", "/undo", "/fork"]) : `/${kind} ${id}`
    referee.note(`USER sends ${text}`)
    referee.prompts.push(prompt)
    message(id, "own", prompt)
    const hasKey = plan.version === 2 && dice.chance(50)
    if (hasKey) keyed.push({ prompt, text })
    prompt.sent = yield* client.send(sessionId, text, hasKey ? id : undefined)
    return prompt
  })

  /** Sends a prompt that is in the conversation once more, under its key. The referee would see it run a second time. */
  const repeat = Effect.gen(function* () {
    const earlier = dice.pick(keyed.filter(({ prompt }) => prompt.sent?.messageId() !== undefined))
    if (!earlier) return
    const { id, sent } = earlier.prompt
    referee.note(`USER repeats ${id}`)
    const again = yield* client.send(sessionId, earlier.text, id)
    const answered = (): void =>
      referee.hold("same id", again.messageId() === sent?.messageId(), `the repeat of ${id} gets another id`)
    yield* Effect.forkScoped(Effect.ignoreCause(Effect.map(again.call.response, answered)), { startImmediately: true })
  })

  const steer = Effect.gen(function* () {
    const sent = message(`steer${++ids}`, "steer")
    const open = referee.prompts.filter(isOpen)
    referee.note(`USER steers with ${sent.id}`)
    const call = yield* client.start<{ outcome: string }>("_session/steering", {
      sessionId,
      prompt: [{ type: "text", text: sent.id }],
      _meta: { steering: { idleBehavior: "promptRequired" } },
    })
    // The wire does not say which turn a steer has joined. With one prompt open and no wakes, there is no other.
    const alone = open.length === 1 && !plan.wakes && !plan.reloads && !plan.commands.includes("deaf")
    if (alone && plan.weather !== "hostile") sent.owner = open[0]
    const answered = ({ outcome }: { outcome: string }): void => {
      referee.note(`${sent.id} has been answered: ${outcome}`)
      sent.injected = outcome === "injected"
    }
    yield* Effect.forkScoped(Effect.ignoreCause(Effect.map(call.response, answered)), { startImmediately: true })
  })

  const stopAll = (how: string): void => {
    referee.note(`USER sends ${how}`)
    referee.epoch++
    referee.stop(referee.prompts)
  }

  const cancel = Effect.suspend(() => {
    stopAll("session/cancel")
    return client.cancel(sessionId)
  })

  const cancelRequest = Effect.suspend(() => {
    const prompt = dice.pick(referee.prompts.filter((it) => it.client === client).slice(-3))
    if (!prompt?.sent) return Effect.void
    referee.note(`USER cancels the request of ${prompt.id}`)
    const { call } = prompt.sent
    if (plan.version === 1) referee.stop([prompt])
    else if (!call.answered()) referee.withdraw(prompt)
    return call.cancel
  })

  const askCount = (): number =>
    client.frames.filter(({ from, id, method }) => from === "agent" && method && id !== undefined).length

  /** An answer may cross the agent's withdrawal of the request. */
  const answer = Effect.fnUntraced(function* (agree: boolean) {
    for (const count = askCount(); asksSeen < count;) {
      const ask = yield* client.asked(++asksSeen)
      referee.note(`USER ${agree ? "agrees to" : "rejects"} ${ask.method}, which is ${ask.state()}`)
      if (!agree) referee.rejections++
      if (!agree) for (const prompt of referee.prompts.filter(isOpen)) prompt.declined = true
      if (ask.method === "session/request_permission") yield* ask.choose(agree ? "allow_once" : "reject_once")
      else yield* ask.respond(agree ? { action: "accept", content: { name: "x" } } : { action: "decline" })
    }
  })

  const clearSky = Effect.suspend(() => {
    weather.active = false
    return Effect.all([link.accept, link.resume, client.resume])
  })

  const reload = Effect.gen(function* () {
    if (plan.stops && dice.chance(40)) {
      stopAll("session/close")
      const closed = yield* client.start("session/close", { sessionId })
      yield* pass(patience, closed.answered)
      referee.hold(8, closed.answered(), "session/close is never answered")
    }
    referee.note("USER disconnects")
    referee.review()
    for (const prompt of referee.prompts.filter(isOpen)) prompt.left = true
    yield* client.disconnect
    referee.text(client.text(sessionId), false)
    const gone = yield* Effect.forkScoped(client.closed)
    yield* pass(patience, () => gone.pollUnsafe() !== undefined)
    referee.hold(8, gone.pollUnsafe(), "the agent never stops serving")
    yield* pass(dice.pick([0, 50, 3000]))

    referee.note("USER loads the session")
    yield* clearSky
    client = yield* connect
    asksSeen = 0
    const loaded = yield* client.load(sessionId)
    yield* pass(patience, loaded.answered)
    referee.hold(1, loaded.answered(), "session/load is never answered")
    if (loaded.answered()) yield* Effect.orDie(loaded.response)
    weather.active = true
  })

  const wake = Effect.suspend(() => {
    const { id } = message(`report${++ids}`, "report")
    referee.note(`background work sends ${id}`)
    return Effect.orDie(backend.wake(sessionId, id))
  })

  const spell = (
    what: string,
    lengths: ReadonlyArray<number>,
    begin: Effect.Effect<unknown>,
    end: Effect.Effect<void>,
  ) =>
    Effect.suspend(() => {
      const millis = dice.pick(lengths)
      referee.note(`FAULT ${what} for ${millis} ms`)
      return Effect.andThen(begin, Effect.forkScoped(Effect.delay(end, millis), { startImmediately: true }))
    })

  const cut = Effect.all([Effect.sync(() => (referee.streamWasCut = true)), link.refuse, link.cut])
  const rough = plan.weather !== "calm"
  const hostile = plan.weather === "hostile"
  const weighted = [
    [4, submit("prompt")],
    ...plan.commands.map((kind) => [2, submit(kind)] as const),
    [plan.steers ? 4 : 0, plan.version === 1 ? steer : submit("prompt")],
    [plan.version === 2 ? 1 : 0, repeat],
    [plan.stops ? 3 : 0, cancel],
    [plan.stops ? 2 : 0, cancelRequest],
    [plan.tools ? 2 : 0, Effect.suspend(() => answer(dice.chance(70)))],
    [plan.wakes ? 2 : 0, wake],
    [plan.cuts ? 4 : 0, submit("cut")],
    [plan.reloads ? 1 : 0, reload],
    [rough ? 2 : 0, spell("the stream lags", hostile ? [300, 7000] : [20, 300], link.pause, link.resume)],
    [rough ? 2 : 0, spell("the stream is cut", [0, 100], cut, link.accept)],
    [hostile ? 1 : 0, spell("the stream is down", [3000, 12_000], cut, link.accept)],
    [rough ? 1 : 0, Effect.suspend(() => spell("the client reads nothing", [20, 300], client.pause, client.resume))],
  ] as const
  const actions = weighted.flatMap(([weight, action]) => Array.from({ length: weight }, () => action))

  /** A request that the model no longer waits for is left for the agent to withdraw. */
  const wanted = (): boolean => referee.asking && asksSeen < askCount()

  /** Agrees to every request until no prompt is open. */
  const drain = Effect.gen(function* () {
    const until = time.now() + patience
    const over = (): boolean => !referee.prompts.some(isOpen)
    while (!over() && !referee.breach && time.now() < until) {
      if (wanted()) yield* answer(true)
      yield* pass(until - time.now(), () => over() || wanted())
    }
    referee.hold(1, over(), `${referee.prompts.find(isOpen)?.id} is never answered`)
  })

  return {
    sessionId,
    client: () => client,
    act: Effect.suspend(() => dice.pick(actions)),
    pass,
    clearSky,
    drain,
    submit,
    /** Agrees to every request until nothing has happened for longer than a call can hang. */
    rest: Effect.gen(function* () {
      for (let seen = -1; seen !== referee.trace.length;) {
        seen = referee.trace.length
        if (wanted()) yield* answer(true)
        yield* pass(150_000, wanted)
      }
    }),
  }
})
