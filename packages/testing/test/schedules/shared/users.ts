/** What the users and the outside world can do to a shared session and to its host. */
import { Content } from "@acp-lifetime/core"
import { ScriptedBackend } from "@acp-lifetime/testing"
import { Effect } from "effect"
import { patience } from "../time.ts"
import type { Stage } from "./cast.ts"
import { startHost } from "./host.ts"
import type { Observers } from "./observers.ts"
import type { Job } from "./referee.ts"
import { answer, canAnswer, connect, type Seat } from "./seat.ts"

export const makeUsers = Effect.fnUntraced(function* (stage: Stage, observers: Observers) {
  const { dice, plan, referee, time, name } = stage
  const { link } = yield* ScriptedBackend.ScriptedBackend
  let host = yield* startHost(stage, observers)
  const first = yield* connect(stage, host, plan.version)
  const sessionId = yield* first.client.newSession()
  const seats = new Set([first])
  let hadOutage = false
  host.weather.active = true

  /** In v1 the next turn's text follows the answer to the client's prompt, and that answer waits for the journal. */
  const mayWaitForStore = ({ client, prompts }: Seat): boolean =>
    plan.slowStore && client.version === 1 && prompts.some((prompt) => !prompt.ending())

  /** In calm weather, a client that reads has all the text so far whenever all has settled. */
  const pass = (millis: number, done: () => boolean = () => false): Effect.Effect<void> =>
    time.pass(millis, () => {
      if (plan.weather === "calm" && !hadOutage) {
        for (const seat of seats)
          if (!seat.isStalled && !mayWaitForStore(seat)) referee.text(seat.name, seat.client.text(sessionId), "so far")
      }
      return referee.breach !== undefined || done()
    })

  const waitFor = (what: string, done: () => boolean): Effect.Effect<void> =>
    Effect.map(pass(patience, done), () => referee.hold("progress", done(), `${what} never ends`))

  const complete = (what: string, work: Effect.Effect<unknown>) =>
    Effect.flatMap(Effect.forkScoped(work), (fiber) => waitFor(what, () => fiber.pollUnsafe() !== undefined))

  const join = Effect.gen(function* () {
    yield* link.accept
    const seat = yield* connect(stage, host, plan.version === 2 && dice.chance(67) ? 2 : 1)
    referee.note(`${seat.name} loads the session in v${seat.client.version}`)
    const loaded = yield* seat.client.load(sessionId)
    yield* waitFor("session/load", loaded.answered)
    if (loaded.answered()) yield* Effect.orDie(loaded.response)
    seats.add(seat)
    return seat
  })

  const submit = Effect.fnUntraced(function* (seat: Seat, kind: Job["kind"]) {
    const id = name(kind)
    const cycles = Array.from({ length: 1 + dice.below(3) }, (_, index) => `${id}.${index}`)
    referee.note(`${seat.name} sends ${id}`)
    const job = referee.sent(kind, id, kind === "prompt" ? [id] : cycles)
    const isV2 = seat.client.version === 2
    // In v2 a prompt steers the running turn, and so may pass what other clients have queued.
    if (isV2 && kind === "prompt") job.moved = true
    const key = isV2 && dice.chance(50) ? id : undefined
    const sent = yield* seat.client.send(sessionId, kind === "prompt" ? id : `/${kind} ${id}`, key)
    seat.prompts.push({ ...sent, job })
  })

  const cancel = (seat: Seat): Effect.Effect<void> => {
    referee.note(`${seat.name} sends session/cancel`)
    referee.stopped(referee.jobs)
    return seat.client.cancel(sessionId)
  }

  const setStalled = (seat: Seat, isStalled: boolean): Effect.Effect<void> => {
    if (seat.isStalled !== isStalled) referee.note(`${seat.name} ${isStalled ? "stops reading" : "reads again"}`)
    seat.isStalled = isStalled
    return isStalled ? seat.client.pause : seat.client.resume
  }

  const disconnect = (seat: Seat): Effect.Effect<void> => {
    seats.delete(seat)
    // v2 promises nothing for a prompt until it has been answered with its id.
    if (seat.client.version === 2) for (const { job, messageId } of seat.prompts) job.excused ||= !messageId()
    referee.text(seat.name, seat.client.text(sessionId), "nothing")
    return seat.client.disconnect
  }

  /** `session/close` is a stop only if no other client has the session open. */
  const leave = Effect.fnUntraced(function* (seat: Seat) {
    const isLast = seats.size === 1
    seats.delete(seat)
    if (dice.chance(30) && (plan.stops || !isLast)) {
      referee.note(`${seat.name} sends session/close`)
      if (isLast) referee.stopped(referee.jobs)
      yield* setStalled(seat, false)
      yield* waitFor("session/close", (yield* seat.client.start("session/close", { sessionId })).answered)
    }
    referee.note(`${seat.name} disconnects`)
    if (isLast && plan.whenUnattended === "disconnect") referee.disconnected()
    yield* disconnect(seat)
    yield* complete("the connection", seat.client.closed)
  })

  const editQueue = Effect.gen(function* () {
    const queue = observers.session?.queue
    const entry = dice.pick(queue ? yield* queue.list : [])
    if (!queue || !entry) return
    const { command, content } = entry.request
    const job = referee.jobOf(command?.text ?? Content.textOf(Content.from(content)))
    const how = dice.pick(command ? ["cancel", "move"] : ["cancel", "move", "edit"])
    referee.note(`the queue is told to ${how} ${job.id}`)
    job.changedAt = time.now()
    let change = queue.cancel(entry.turnId)
    if (how === "cancel") referee.stopped([job])
    else if (how === "move") [job.moved, change] = [true, queue.move(entry.turnId, dice.below(3))]
    else {
      const text = name("edit")
      referee.edited(job, text)
      change = queue.edit(entry.turnId, { content: text })
    }
    yield* Effect.forkScoped(Effect.orDie(change), { startImmediately: true })
  })

  /** Ends the host, and after `meanwhile` starts another on the same store, which a client joins. */
  const restart = Effect.fnUntraced(function* (meanwhile: Effect.Effect<unknown>) {
    const killed = dice.chance(75)
    const clients = [...seats]
    referee.note(`FAULT the host ${killed ? "is killed" : "shuts down"}`)
    referee.hostEnded({ killed })
    observers.session = undefined
    seats.clear()
    if (killed) host.wire.state = "killed"
    yield* killed ? Effect.forkScoped(host.shutDown) : complete("the shutdown", host.shutDown)
    host.wire.state = "killed"
    yield* Effect.forEach(clients, disconnect)
    yield* meanwhile
    host = yield* startHost(stage, observers)
    yield* join
    host.weather.active = true
    referee.reachableSince = time.now()
  })

  /** The user cancels while the backend is out of reach for longer than the stop's deadline. */
  const outage = Effect.fnUntraced(function* (seat: Seat) {
    referee.note("FAULT the backend is out of reach")
    hadOutage = true
    referee.reachableSince = Infinity
    referee.forgetAnswers()
    yield* Effect.all([link.refuse, link.cut])
    if (dice.chance(50)) yield* submit(seat, "prompt")
    yield* pass(dice.pick([0, 200]))
    host.wire.state = "outage"
    yield* cancel(seat)
    yield* pass(dice.pick([1500, 8000, 12_000]))
    if (plan.restarts && dice.chance(50)) return yield* restart(Effect.void)
    referee.note("the backend is back")
    host.wire.state = "up"
    yield* link.accept
    referee.reachableSince = time.now()
    // A turn that is sent before the stream is back may fail with the outage.
    yield* pass(6000)
  })

  const delayStream = Effect.gen(function* () {
    const [what, begin, end] = dice.pick([
      ["lags", link.pause, link.resume],
      ["is cut", Effect.andThen(link.refuse, link.cut), link.accept],
    ] as const)
    referee.note(`FAULT the stream ${what}`)
    yield* begin
    yield* Effect.forkScoped(Effect.delay(end, dice.pick([20, 100])), { startImmediately: true })
  })

  const act = Effect.suspend(() => {
    const seat = dice.pick([...seats])
    const anyone = [
      [seats.size < 2 ? 5 : 0, () => join],
      [plan.queueEdits ? 4 : 0, () => editQueue],
      [plan.restarts ? 2 : 0, () => restart(pass(dice.pick([0, 50, 3000])))],
      [plan.stalls ? 1 : 0, () => (observers.reading.isOpen() ? observers.reading.close : observers.reading.open)],
      [plan.defects ? 2 : 0, () => Effect.sync(() => (host.wire.hasDefect = true))],
      [plan.weather === "slow" ? 2 : 0, () => delayStream],
    ] as const
    const seated = [
      [6, () => submit(seat, "prompt")],
      ...plan.commands.map((kind) => [3, () => submit(seat, kind)] as const),
      [plan.stops ? 2 : 0, () => cancel(seat)],
      [plan.outages ? 2 : 0, () => outage(seat)],
      [plan.stalls ? 2 : 0, () => setStalled(seat, !seat.isStalled)],
      [plan.leaves ? 3 : 0, () => leave(seat)],
      [[...seats].some(canAnswer) ? 6 : 0, () => answerAll],
    ] as const
    const weighted = [...anyone, ...(seats.size > 0 ? seated : [])]
    return Effect.asVoid(
      dice.pick(weighted.flatMap(([weight, action]) => Array.from({ length: weight }, () => action)))(),
    )
  })

  /** The users answer one just after the other, so that the first answer may still be on its way. */
  const answerAll = Effect.suspend(() =>
    Effect.forEach(dice.chance(50) ? seats : [...seats].toReversed(), (seat) => answer(stage, seat)),
  )

  /** Answers every request until nothing has happened for longer than a step or a call can take. */
  const rest = Effect.gen(function* () {
    for (let seen = -1; seen !== referee.trace.length || (!referee.breach && [...seats].some(canAnswer));) {
      seen = referee.trace.length
      yield* answerAll
      yield* pass(70_000, () => [...seats].some(canAnswer))
    }
  })

  const clearSky = Effect.gen(function* () {
    host.weather.active = host.wire.hasDefect = false
    yield* observers.reading.open
    for (const seat of seats) yield* setStalled(seat, false)
  })

  return { sessionId, seats, act, pass, join, submit, rest, clearSky }
})
