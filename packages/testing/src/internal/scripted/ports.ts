/** The services of the port, each call of which goes through the log and the faults. */
import { Backend } from "@acp-lifetime/core"
import { type InProcessBackend } from "@acp-lifetime/model"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type { Method, Options, Ports } from "./types.ts"
import type { Children } from "./children.ts"
import type { Commands } from "./commands.ts"
import type { Intercept } from "./faults.ts"

interface Parts {
  readonly inner: Context.Context<InProcessBackend.Services>
  readonly host: InProcessBackend.InProcessBackend["Service"]
  readonly connect: Backend.Backend["Service"]["connect"]
  readonly commands: Commands
  readonly children: Children
  readonly intercept: Intercept
  readonly options: Options
}

type Subject = string | Backend.SessionInfo | Backend.Admission

const idOf = (subject: Subject): string =>
  typeof subject === "string" ? subject : "id" in subject ? subject.id : subject.sessionId

const contextUsed = (events: Backend.Snapshot["events"]): number => {
  const usage = events.flatMap((event) => (event._tag === "StepEnded" && event.usage) || []).at(-1)
  return Object.values(usage ?? {}).reduce((total, tokens) => total + tokens, 0)
}

export const makePorts = (parts: Parts): Context.Context<Ports> => {
  const { inner, host, commands, children, intercept, options } = parts
  const backend = Context.get(inner, Backend.Backend)
  const history = Context.get(inner, Backend.BackendHistory)
  const settings = new Map<string, ReadonlyArray<Backend.SessionOption>>()
  const settingsOf = (sessionId: string) => settings.get(sessionId) ?? options.options ?? []

  const port =
    <Args extends readonly [Subject, ...Array<unknown>], A>(
      method: Method,
      call: (...args: Args) => Effect.Effect<A, Backend.BackendError>,
    ) =>
    (...args: Args) =>
      intercept(
        method,
        idOf(args[0]),
        args,
        Effect.suspend(() => call(...args)),
      )

  const snapshot: typeof backend.snapshot = Effect.fnUntraced(function* (sessionId, range) {
    const own = children.snapshot(sessionId, range.after) ?? (yield* backend.snapshot(sessionId, range))
    const events = range.after === 0 ? commands.withSilentRuns(sessionId, own) : own.events
    return { ...own, events: [...events, ...children.runningUnder(sessionId)] }
  })

  const answer: typeof backend.answer = (sessionId, requestId, given) => {
    if (!children.has(sessionId)) return backend.answer(sessionId, requestId, given)
    const settled = { _tag: "RequestSettled", sessionId, requestId } as const
    children.observe(settled)
    return host.publish(settled)
  }

  const announce: typeof commands.service.announce = Effect.fnUntraced(function* (session, stop) {
    const answer = yield* commands.service.announce(session, stop)
    if (!stop.interrupt || !options.interruptWithAnnounce) return answer
    yield* backend.interrupt(session.id, { background: false })
    return { ...answer, interrupted: true }
  })

  const setOption = Effect.fnUntraced(function* (session: Backend.SessionInfo, id: string, value: string) {
    const current = settingsOf(session.id)
    if (!current.some((option) => option.id === id && option.choices.some((choice) => choice.value === value)))
      return yield* new Backend.BackendError({ reason: "invalid", message: `"${value}" is not a value of "${id}".` })
    const next = current.map((option) => (option.id === id ? { ...option, value } : option))
    settings.set(session.id, next)
    yield* host.publish({ _tag: "OptionsChanged", sessionId: session.id })
    return next
  })

  return Context.make(Backend.Backend, {
    connect: intercept("connect", undefined, [], parts.connect),
    create: (given) => intercept("create", undefined, [given], backend.create(given)),
    remove: port("remove", backend.remove),
    snapshot: port("snapshot", snapshot),
    inputId: backend.inputId,
    admit: port("admit", (admission: Backend.Admission) => {
      commands.unfence(admission.sessionId)
      return backend.admit(admission)
    }),
    withdraw: port("withdraw", backend.withdraw),
    interrupt: port("interrupt", (sessionId: string, how: { readonly background: boolean }) =>
      children.has(sessionId) ? Effect.void : backend.interrupt(sessionId, how),
    ),
    barrier: port("barrier", backend.barrier),
    answer: port("answer", answer),
  }).pipe(
    Context.add(Backend.BackendHistory, {
      activity: port("activity", (sessionId: string) => {
        const child = children.snapshot(sessionId, Infinity)
        return child ? Effect.succeed({ running: child.running, background: false }) : history.activity(sessionId)
      }),
      fork: port("fork", (...args: Parameters<typeof history.fork>) =>
        Effect.tap(history.fork(...args), (fork) => Effect.sync(() => commands.forked(args[0], fork.id))),
      ),
      stage: port("stage", history.stage),
      commit: port("commit", history.commit),
      clear: port("clear", history.clear),
      redo: history.redo && port("redo", history.redo),
    }),
    Context.add(Backend.BackendSessions, {
      list: (page) => intercept("sessions", undefined, [page], Context.get(inner, Backend.BackendSessions).list(page)),
    }),
    Context.add(Backend.BackendCommands, {
      list: port("commands", commands.service.list),
      run: port("run", commands.service.run),
      announce: port("announce", announce),
    }),
    Context.add(Backend.BackendOptions, {
      get: port("getOptions", (session: Backend.SessionInfo) => Effect.succeed(settingsOf(session.id))),
      set: port("setOption", setOption),
    }),
    Context.add(Backend.BackendUsage, {
      read: port("usage", (_session: Backend.SessionInfo) => Effect.succeed(options.usage ?? {})),
      contextUsed: ({ id }) => Effect.map(backend.snapshot(id, { after: 0 }), ({ events }) => contextUsed(events)),
    }),
  )
}
