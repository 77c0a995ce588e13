/** The library behind Promises and signals, for a host that is not written in Effect. */
import { CommandExecutor, Content, InProcessBackend, Lifetime, Sessions, type Turn, Turns } from "acp-lifetime"
import { Effect, Layer, ManagedRuntime, Scope } from "effect"

export interface Options {
  /** Answers the latest message. The signal aborts on a stop. */
  readonly reply: (message: string, say: (text: string) => void, signal: AbortSignal) => Promise<void>
  /** Commands by name. `send` runs one cycle of the command's turn, and tells whether it completed. */
  readonly commands: Readonly<
    Record<string, (text: string, send: (message: string) => Promise<boolean>, signal: AbortSignal) => Promise<void>>
  >
}

export interface Chat {
  prompt(message: string): Promise<Turn.Outcome>
  command(name: string, text: string): Promise<Turn.Outcome>
  cancel(): Promise<void>
}

export interface Host {
  open(directory: string, onText: (text: string) => void): Promise<Chat>
  /** Closes every chat. A running command hears that as a disconnect. */
  close(): Promise<void>
}

export function createHost({ reply, commands }: Options): Host {
  const step: InProcessBackend.Step = ({ history, text }) => {
    const message = Content.textOf(history.findLast((message) => message._tag === "Input")?.content ?? [])
    return Effect.promise((signal) => reply(message, (delta) => Effect.runSync(text(delta)), signal))
  }

  const register = Effect.gen(function* () {
    const executor = yield* CommandExecutor.CommandExecutor
    const turns = yield* Turns.Turns
    const run = Effect.runPromiseWith(yield* Effect.context())
    for (const [name, command] of Object.entries(commands)) {
      yield* executor.register({
        name,
        execute: (invocation, { signal }) => {
          const send = async (message: string): Promise<boolean> =>
            (await run(turns.cycle(invocation, message)))._tag === "Completed"
          return command(invocation.text, send, signal)
        },
      })
    }
  })

  const runtime = ManagedRuntime.make(
    // The runtime keeps this layer's scope as a service, so that the chats close before the services beneath them.
    Layer.effect(Scope.Scope, Effect.andThen(register, Effect.scope)).pipe(
      Layer.provideMerge(Lifetime.layer),
      Layer.provideMerge(InProcessBackend.layer({ step })),
    ),
  )

  const open = Effect.fnUntraced(function* (directory: string, onText: (text: string) => void) {
    const sessions = yield* Sessions.Sessions
    const { id } = yield* sessions.create({ directory })
    const session = yield* sessions.attach(id, {
      onUpdate: (update) => (update._tag === "TextDelta" ? Effect.sync(() => onText(update.text)) : Effect.void),
    })
    // Not on the runtime, whose disposal would reject a waiting prompt in place of giving its outcome.
    const run = Effect.runPromiseWith(yield* Effect.context())
    const turn = async (request: Turn.Request): Promise<Turn.Outcome> => (await run(session.prompt(request))).outcome
    return {
      prompt: (content) => turn({ content }),
      command: (name, text) => turn({ content: [], command: { name, text } }),
      cancel: () => run(session.stop("cancel")),
    } satisfies Chat
  })

  return { open: (directory, onText) => runtime.runPromise(open(directory, onText)), close: () => runtime.dispose() }
}
