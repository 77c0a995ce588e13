/** What the users and the outside world can do to the sessions of two agents, to the disk and to the host. */
import type { Sessions, Turn } from "@acp-lifetime/core"
import { Effect, Exit, Scope } from "effect"
import { patience, type Time } from "../time.ts"
import { type Stage, startAgent, startHost, type World } from "./host.ts"
import { type AgentName, agentNames, type Disk } from "./plan.ts"
import { type Job, loopRounds, type Thread } from "./referee.ts"

/** A user who has a session open. */
interface Seat {
  readonly session: Sessions.Attachment
  readonly scope: Scope.Closeable
}

const messageOf = ({ id, kind }: Job): Turn.Request => ({
  messageId: id,
  ...(kind === "unattended" && { unattended: true }),
  content: { prompt: id, unattended: id, delegate: `/delegate ${id}`, loop: `/loop 2s --times ${loopRounds} ${id}` }[
    kind
  ],
})

export const makeUsers = Effect.fnUntraced(function* (stage: Stage, time: Time) {
  const { dice, plan, referee } = stage
  const agents = { north: yield* startAgent(stage, "north"), south: yield* startAgent(stage, "south") }
  const world: World = { agents, disk: "working" }
  const threads: Array<Thread> = []
  const seats = new Map<Thread, Seat>()
  let names = 0

  const pass = (millis: number): Effect.Effect<void> => time.pass(millis, () => referee.breach !== undefined)

  const complete = Effect.fnUntraced(function* (what: string, work: Effect.Effect<unknown>) {
    const fiber = yield* Effect.forkScoped(work)
    yield* time.pass(patience, () => fiber.pollUnsafe() !== undefined)
    const exit = fiber.pollUnsafe()
    referee.hold("progress", exit, `${what} never ends`)
    if (exit) yield* exit
  })

  /** The referee hears of every session's updates, also while no user has that session open. */
  const startObservedHost = Effect.gen(function* () {
    const started = yield* startHost(stage, world)
    const onUpdate = (sessionId: string, update: Turn.Update): void => {
      const thread = threads.find((each) => each.sessionId === sessionId)
      if (!thread || started.life.isOver) return
      if (update._tag === "TurnEnded") referee.ended(thread, update)
      else if (update._tag === "TextDelta") referee.shown(thread, update.text)
    }
    const observer = ({ info }: Sessions.Observed) =>
      Effect.succeed((update: Turn.Update) => Effect.sync(() => onUpdate(info.id, update)))
    yield* Scope.provide(started.sessions.observe(observer), started.scope)
    return started
  })
  let host = yield* startObservedHost

  /** A session opens whatever the state of the disk, because a user must be able to stop its work. */
  const open = Effect.fnUntraced(function* (thread: Thread) {
    referee.note(`${thread.name} is opened`)
    yield* agents[thread.agent].setFrozen(false)
    const scope = yield* Scope.fork(host.scope)
    const attach = Effect.match(Scope.provide(host.sessions.attach(thread.sessionId), scope), {
      onSuccess: (session) => seats.set(thread, { session, scope }),
      onFailure: ({ message }) => referee.hold("opens", false, `${thread.name} cannot be opened. ${message}`),
    })
    yield* complete(`the opening of ${thread.name}`, attach)
  })

  const create = Effect.fnUntraced(function* (agent: AgentName) {
    const name = `session${++names}`
    referee.note(`${name} is created on ${agent}`)
    yield* agents[agent].setFrozen(false)
    const created = Effect.match(host.sessions.create({ agent, directory: "/project" }), {
      onSuccess: ({ id }) => threads.push({ name, agent, sessionId: id }),
      onFailure: ({ message }) =>
        referee.hold("opens", world.disk !== "working", `${name} cannot be created. ${message}`),
    })
    yield* complete(`the creation of ${name}`, created)
  })

  const send = (thread: Thread, kind: Job["kind"]): Effect.Effect<unknown> => {
    const job = referee.sent(kind, `${kind}${++names}`, thread)
    const { life, scope } = host
    // The user hears nothing more once the host has ended.
    const tell = (news: () => void) => Effect.sync(() => life.isOver || news())
    // A turn that is dropped from the queue has a result, and no `TurnEnded`.
    const followResult = (sent: Sessions.Sent) =>
      sent._tag === "Answered"
        ? Effect.void
        : Effect.flatMap(sent.result, (result) => tell(() => referee.ended(thread, result)))
    const sent = Effect.matchEffect(seats.get(thread)!.session.send(messageOf(job)), {
      onSuccess: (sent) =>
        Effect.andThen(
          tell(() => referee.accepted(job)),
          followResult(sent),
        ),
      onFailure: (error) => tell(() => referee.refused(job, error.reason)),
    })
    const sending = Effect.forkIn(sent, scope, { startImmediately: true })
    // A slash command is looked up before it is accepted, and a stop does not reach one that has no turn.
    return Effect.andThen(
      sending,
      kind === "delegate" || kind === "loop" ? time.pass(100, () => job.answer !== undefined) : Effect.void,
    )
  }

  const stop = (thread: Thread): Effect.Effect<unknown> => {
    const { life, scope } = host
    const returned = referee.stopping(thread)
    const stopped = Effect.map(seats.get(thread)!.session.stop("cancel"), () => life.isOver || returned())
    return Effect.forkIn(stopped, scope, { startImmediately: true })
  }

  const leave = (thread: Thread) => {
    const { scope } = seats.get(thread)!
    referee.note(`${thread.name} is left`)
    seats.delete(thread)
    return complete(`the leaving of ${thread.name}`, Scope.close(scope, Exit.void))
  }

  const setDisk = (disk: Disk): Effect.Effect<void> =>
    Effect.sync(() => {
      if (disk !== world.disk) referee.note(`${disk === "working" ? "" : "FAULT "}the disk is ${disk}`)
      world.disk = disk
      referee.setFaulty("writes", disk !== "working")
      referee.setFaulty("removals", disk === "read-only")
    })

  const spendQuota = (agent: AgentName): Effect.Effect<void> =>
    Effect.sync(() => {
      const { quota } = agents[agent]
      quota.resetsAt = Math.max(quota.resetsAt, time.now() + dice.pick([2000, 20_000, 60_000]))
      referee.note(`FAULT the quota of ${agent} is spent until ${quota.resetsAt} ms`)
    })

  const restart = Effect.gen(function* () {
    const killed = dice.chance(75)
    referee.note(`FAULT the host ${killed ? "is killed" : "shuts down"}`)
    referee.hostEnded()
    seats.clear()
    host.life.isOver = killed
    yield* killed ? Effect.forkScoped(host.shutDown) : complete("the shutdown", host.shutDown)
    host.life.isOver = true
    yield* pass(dice.pick([0, 50, 3000]))
    if (dice.chance(50)) yield* setDisk("working")
    host = yield* startObservedHost
    for (const thread of threads) if (dice.chance(70)) yield* open(thread)
  })

  /** The worst moments for a stop are when the disk has just failed, and when the other agent has just frozen. */
  const stopAtWorstMoment = Effect.fnUntraced(function* (thread: Thread) {
    yield* Effect.all([send(thread, "prompt"), send(thread, "prompt"), pass(150), setDisk(plan.disk)])
    const other = plan.freezes && [...seats.keys()].find(({ agent }) => agent !== thread.agent)
    if (other) yield* Effect.all([send(other, "prompt"), pass(150), agents[other.agent].setFrozen(true), stop(other)])
    yield* Effect.andThen(stop(thread), pass(dice.pick([0, 150, 2000])))
    if (plan.restarts) yield* restart
  })

  const act = Effect.suspend(() => {
    const thread = dice.pick(threads)
    const agent = dice.pick(agentNames)
    const anyone = [
      [plan.disk === "working" ? 0 : 4, () => setDisk(world.disk === "working" ? plan.disk : "working")],
      [plan.restarts ? 3 : 0, () => restart],
      [plan.freezes ? 3 : 0, () => agents[agent].setFrozen(agents[agent].awake.isOpen())],
      [plan.limits ? 4 : 0, () => spendQuota(agent)],
      [plan.creates ? 2 : 0, () => create(agent)],
    ] as const
    const seated = [
      [8, () => send(thread, "prompt")],
      [plan.limits ? 8 : 0, () => send(thread, "unattended")],
      [plan.delegates ? 4 : 0, () => send(thread, "delegate")],
      [plan.loops ? 3 : 0, () => send(thread, "loop")],
      [plan.stops ? 4 : 0, () => stop(thread)],
      [plan.stops ? 2 : 0, () => stopAtWorstMoment(thread)],
      [plan.leaves ? 2 : 0, () => leave(thread)],
    ] as const
    const weighted = [...anyone, ...(seats.has(thread) ? seated : [[12, () => open(thread)] as const])]
    return Effect.asVoid(
      dice.pick(weighted.flatMap(([weight, action]) => Array.from({ length: weight }, () => action)))(),
    )
  })

  /** Waits until nothing has happened for longer than a step or a call can take. */
  const rest = Effect.gen(function* () {
    for (let seen = -1; seen !== referee.trace.length;) {
      seen = referee.trace.length
      yield* pass(70_000)
    }
  })

  /** Mends the disk, wakes the agents opens every session and waits out each pause. */
  const clearSky = Effect.gen(function* () {
    yield* setDisk("working")
    for (const name of agentNames) yield* agents[name].setFrozen(false)
    for (const thread of threads) if (!seats.has(thread)) yield* open(thread)
    if (plan.limits) yield* pass(patience)
  })

  for (const name of agentNames) yield* create(name)
  yield* clearSky
  return { threads, act, pass, send, rest, clearSky }
})
