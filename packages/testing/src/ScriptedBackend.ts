/**
 * A backend for tests: the in-process backend with a scripted model, a log of its calls, and faults on demand.
 *
 * @example
 * ```ts
 * import { ScriptedBackend } from "acp-lifetime/testing"
 * import { Effect } from "effect"
 *
 * const test = Effect.gen(function* () {
 *   const backend = yield* ScriptedBackend.ScriptedBackend
 *   const gate = ScriptedBackend.gate()
 *   yield* backend.reply(["Working", gate.wait, ", done"])
 *   yield* backend.fail("admit", { reason: "uncertain", when: "after" })
 *   // Start a turn here. It waits in mid-reply until the gate opens.
 *   yield* gate.open
 * }).pipe(Effect.provide(ScriptedBackend.layer()))
 * ```
 */
import { Backend, Content, type SessionEvent } from "@acp-lifetime/core"
import { InProcessBackend } from "@acp-lifetime/model"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Deferred from "effect/Deferred"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Latch from "effect/Latch"
import * as Layer from "effect/Layer"
import * as Stream from "effect/Stream"
import { Children } from "./internal/scripted/children.ts"
import { makeCommands } from "./internal/scripted/commands.ts"
import { makeFaults } from "./internal/scripted/faults.ts"
import { makeJournal } from "./internal/scripted/journal.ts"
import { makeEventStream } from "./internal/scripted/eventStream.ts"
import { makeModel } from "./internal/scripted/model.ts"
import { makePorts } from "./internal/scripted/ports.ts"
import type {
  Action,
  Call,
  EventStreamControl,
  Method,
  ModelRequest,
  Options,
  Ports,
  RemoteCommand,
  RemoteRun,
  Reply,
  Target,
} from "./internal/scripted/types.ts"

export type {
  Action,
  Call,
  EventStreamControl,
  Method,
  ModelRequest,
  Options,
  Ports,
  RemoteCommand,
  RemoteRun,
  Reply,
  Target,
}

type Fields = Readonly<Record<string, unknown>>
type Result<A = void> = Effect.Effect<A, Backend.BackendError>

/** Streams a piece of reasoning. */
export const thought =
  (delta: string): Action =>
  (step) =>
    step.thought(delta)

/** Reports the tokens of this step. A count that is left out is zero. */
export const usage =
  (tokens: Partial<SessionEvent.Usage>): Action =>
  (step) =>
    step.usage({ input: 0, output: 0, reasoning: 0, cacheRead: 0, cacheWrite: 0, ...tokens })

/** Fails the cycle. */
export const failure = (code: string, message: string): Action =>
  Effect.fail(new InProcessBackend.StepFailed({ code, message }))

/** Fails the cycle at a usage limit. `resetsAt` is in milliseconds since the epoch. */
export const usageLimit = (resetsAt?: number): Action =>
  Effect.fail(new InProcessBackend.StepFailed({ code: "usage-limit", message: "The quota is spent.", resetsAt }))

/** Reports a retry, and waits until it is due. */
export const retry = (options: {
  readonly attempt: number
  readonly after: Duration.Input
  readonly failure: SessionEvent.Failure
}): Action =>
  Effect.fnUntraced(function* (step: InProcessBackend.StepContext) {
    const at = (yield* Clock.currentTimeMillis) + Duration.toMillis(options.after)
    yield* step.report({ _tag: "RetryScheduled", attempt: options.attempt, at, failure: options.failure })
    yield* Effect.sleep(options.after)
  })

/** A tool call. Its parts happen in the order of these fields. */
export interface Tool {
  readonly callId?: string | undefined
  readonly input?: Fields | undefined
  readonly permission?: Parameters<InProcessBackend.Asker["permission"]>[0] | undefined
  /** The answer, as JSON, is the default `output`. */
  readonly question?: Parameters<InProcessBackend.Asker["question"]>[0] | undefined
  readonly progress?: Fields | undefined
  readonly wait?: Effect.Effect<unknown> | undefined
  readonly output?: Content.Input | undefined
  readonly metadata?: Fields | undefined
  readonly error?: string | undefined
}

/** Calls a tool. The next reply then follows in the same cycle. */
export const tool =
  (name: string, script: Tool = {}): Action =>
  (step) => {
    const run = Effect.fnUntraced(function* (call: InProcessBackend.ToolContext) {
      if (script.permission) yield* call.permission(script.permission)
      const answer = script.question && JSON.stringify(yield* call.question(script.question))
      if (script.progress) yield* call.progress(script.progress)
      if (script.wait) yield* script.wait
      return { content: Content.from(script.output ?? answer ?? []), metadata: script.metadata, error: script.error }
    })
    return Effect.as(step.tool({ name, input: script.input, callId: script.callId }, run), "continue" as const)
  }

/** A place where the model, an executor or a call waits for the test. */
export interface Gate {
  /** Put this where the waiting should happen. */
  readonly wait: Effect.Effect<void>
  /** Returns once something has got as far as `wait`. */
  readonly reached: Effect.Effect<void>
  readonly open: Effect.Effect<void>
}

/** Makes a gate that is closed. */
export const gate = (): Gate => {
  const reached = Latch.makeUnsafe()
  const opened = Latch.makeUnsafe()
  return { wait: Effect.andThen(reached.open, opened.await), reached: reached.await, open: Effect.asVoid(opened.open) }
}

/** A test's controls: the model's replies, the logs and the faults. */
export class ScriptedBackend extends Context.Service<
  ScriptedBackend,
  {
    /** Queues replies, one for each step, for whichever session asks next. */
    readonly reply: (...replies: ReadonlyArray<Reply>) => Effect.Effect<void>
    readonly requests: Effect.Effect<ReadonlyArray<ModelRequest>>
    /** Waits for the model's `count`th request, counted from 1. */
    readonly requested: (count?: number) => Effect.Effect<ModelRequest>
    /** Every call of the port so far, in the order in which they began. */
    readonly calls: Effect.Effect<ReadonlyArray<Call>>
    /** Waits until `method` has been called `count` times in all, and returns that call. */
    readonly called: (method: Method, count?: number) => Effect.Effect<Call>
    /** Waits for the backend's `count`th event with this tag, even while the event stream is paused or cut. */
    readonly emitted: <Tag extends SessionEvent.SessionEvent["_tag"]>(
      tag: Tag,
      count?: number,
    ) => Effect.Effect<SessionEvent.Of<Tag>>
    readonly hold: (method: Method, target?: Target) => Effect.Effect<Omit<Gate, "wait">>
    readonly delay: (method: Method, duration: Duration.Input, target?: Target) => Effect.Effect<void>
    /** The default `reason` is `failed` before the call, and `uncertain` after it. */
    readonly fail: (
      method: Method,
      options?: Target & { readonly reason?: Backend.BackendError["reason"]; readonly message?: string },
    ) => Effect.Effect<void>
    /** Removes the faults that have not happened yet. */
    readonly heal: Effect.Effect<void>
    readonly link: EventStreamControl
    /** Adds events to the stream. Snapshots show those of a child, once its `ChildStarted` has been emitted. */
    readonly emit: (
      ...events: ReadonlyArray<SessionEvent.SessionEvent | SessionEvent.CatalogChanged>
    ) => Effect.Effect<void>
    /** Sends the report of background work, which starts a wake on an idle session. Returns the input's id. */
    readonly wake: (sessionId: string, content: Content.Input) => Result<string>
    /** Puts a `synthetic` input in the intake, and starts no cycle. Returns its id. */
    readonly park: (sessionId: string, content: Content.Input) => Result<string>
    /** Starts background work, which is pending until it is stopped or `finish` sends its report. */
    readonly background: (
      sessionId: string,
    ) => Result<{ readonly finish: (report: Content.Input) => Effect.Effect<void> }>
    readonly command: (command: RemoteCommand) => Effect.Effect<void>
  }
>()("acp-lifetime/testing/ScriptedBackend") {}

const make = Effect.fnUntraced(function* (options: Options) {
  const model = makeModel(options.otherwise ?? (() => "ok"))
  const inner = yield* Layer.build(InProcessBackend.layer({ step: model.step }))
  const backend = Context.get(inner, Backend.Backend)
  const host = Context.get(inner, InProcessBackend.InProcessBackend)
  const commands = yield* makeCommands(backend, host, options.fence ?? true)
  yield* Effect.forEach(options.commands ?? [], commands.register)
  const { calls, add, heal, intercept } = makeFaults()
  const { control, connect } = makeEventStream(backend.connect)
  const children = new Children()
  const events = makeJournal<SessionEvent.SessionEvent | SessionEvent.CatalogChanged>()
  const stream = yield* Effect.orDie(backend.connect)
  yield* Effect.forkScoped(Stream.runForEach(stream, (event) => Effect.sync(() => events.add(event))))

  const scripted = ScriptedBackend.of({
    reply: model.reply,
    requests: model.requests.all,
    requested: (count) => model.requests.wait((_request): _request is ModelRequest => true, count),
    calls: calls.all,
    called: (method, count) => calls.wait((call): call is Call => call.method === method, count),
    emitted: (tag, count) => events.wait((event): event is SessionEvent.Of<typeof tag> => event._tag === tag, count),
    hold: (method, target) =>
      Effect.suspend(() => {
        const { wait, ...held } = gate()
        return Effect.as(add(method, { ...target, effect: wait }), held)
      }),
    delay: (method, duration, target) => add(method, { ...target, effect: Effect.sleep(duration) }),
    fail: (method, { reason, message = `The scripted ${method} failed.`, ...target } = {}) => {
      const error = { reason: reason ?? (target.when === "after" ? "uncertain" : "failed"), message }
      return add(method, { ...target, effect: Effect.fail(new Backend.BackendError(error)) })
    },
    heal,
    link: control,
    emit: Effect.fnUntraced(function* (...emitted) {
      for (const event of emitted) {
        if (event._tag !== "CatalogChanged") children.observe(event)
        yield* host.publish(event)
      }
    }),
    wake: (sessionId, content) => host.post(sessionId, content, { origin: "background" }),
    park: (sessionId, content) => host.post(sessionId, content, { wake: false }),
    background: Effect.fnUntraced(function* (sessionId) {
      const report = yield* Deferred.make<Content.Input>()
      yield* host.background(sessionId, Deferred.await(report))
      return { finish: (content: Content.Input) => Effect.asVoid(Deferred.succeed(report, content)) }
    }),
    command: commands.register,
  })
  const ports = makePorts({ inner, host, connect, commands, children, intercept, options })
  return Context.add(ports, ScriptedBackend, scripted)
})

/** Provides the backend and its controls. Each build starts with no sessions. */
export const layer = (options: Options = {}): Layer.Layer<ScriptedBackend | Ports> => Layer.effectContext(make(options))
