/** One session's commands and config options: cached, and sent again only when they differ. */
import type { Backend, CommandExecutor } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Latch from "effect/Latch"
import type * as Scope from "effect/Scope"
import * as Semaphore from "effect/Semaphore"
import { editorOf } from "./editors.ts"
import { InvalidParams } from "./errors.ts"
import { canCut, type Peer, sendUpdate, type Services } from "./services.ts"

/** A command that the client may send: one of the backend's, the host's or the agent's own. */
export type Command = Backend.CommandInfo &
  Pick<CommandExecutor.Command, "respond"> & { readonly builtIn?: "undo" | "redo" | "fork" }
type Part = "commands" | "options" | "host"
type ConfigOptions = Array<Acp.SessionConfigOption>

/** What a session offers the client to choose from. */
export interface Catalog {
  /** Reads everything from the backend, and returns the options for an answer. The next `changed` sends the commands. */
  readonly load: Effect.Effect<{ configOptions?: ConfigOptions }, Backend.BackendError>
  /** The commands on offer. Reading them never suspends, so that a prompt keeps its place before a Cancel. */
  readonly commands: Effect.Effect<ReadonlyArray<Command>>
  /** Brings the client up to date in the background. `host` is the executor's commands, which need no backend call. */
  readonly changed: (...parts: ReadonlyArray<Part>) => void
  readonly set: (
    id: string,
    value: string | boolean,
  ) => Effect.Effect<ConfigOptions, Backend.BackendError | InvalidParams>
  readonly setMode: (mode: string) => Effect.Effect<void, Backend.BackendError | InvalidParams>
}

const builtInsOf = (services: Services): ReadonlyArray<Command> => {
  if (!services.history) return []
  const fork: Command = { name: "fork", builtIn: "fork", description: "Copy this session into a new one" }
  if (!canCut(services)) return [fork]
  if (!services.undo) {
    const description = "Take back the last turns, leaving files as they are"
    return [{ name: "undo", builtIn: "undo", description, hint: "turns (1)" }, fork]
  }
  const description = "Take back the last turns, and with --files what they did to files"
  return [
    { name: "undo", builtIn: "undo", description, hint: "turns (1), --files" },
    { name: "redo", builtIn: "redo", description: "Take back the last undo" },
    fork,
  ]
}

/** A command as v1 lists it. */
export const toCommand = (
  defaultHint: string | undefined,
  { name, description = "", hint = defaultHint, native }: Command,
): Acp.AvailableCommand => ({
  ...native,
  name,
  description,
  ...(hint && !native?.input && { input: { hint } }),
})

/** A client needs the current value among the choices, though a model or mode may have been removed since it was chosen. */
const choicesOf = ({ value, choices }: Backend.SessionOption): Backend.SessionOption["choices"] =>
  choices.some((choice) => choice.value === value)
    ? choices
    : [...choices, { value, name: `${value} (no longer offered)` }]

const toOption = (option: Backend.SessionOption): Acp.SessionConfigOption => ({
  id: option.id,
  name: option.name,
  ...(option.description && { description: option.description }),
  ...(option.category && { category: option.category }),
  type: "select",
  currentValue: option.value,
  options: choicesOf(option).map(({ value, name, description }) => ({
    value,
    name,
    ...(description && { description }),
  })),
})

/** Keeps the client up to date for as long as the scope lasts. `ready` waits until the client knows the session. */
export const make = Effect.fnUntraced(function* (
  services: Services,
  peer: Peer,
  session: Backend.SessionInfo,
  ready: Effect.Effect<void>,
): Effect.fn.Return<Catalog, never, Scope.Scope> {
  const { call } = services
  const editor = editorOf(peer.clientInfo())
  const defaultHint = editor.sendsPickedCommand ? "arguments, if any" : undefined
  // A read that began before a change must not be stored after it.
  const inOrder = Semaphore.withPermit(yield* Semaphore.make(1))
  const stale = new Set<Part>()
  const anyStale = yield* Latch.make()
  let ofBackend: ReadonlyArray<Command> = []
  let sentCommands: Array<Acp.AvailableCommand> | undefined
  let options: ConfigOptions = []
  /** True from the answer that opens the session until the first command list after it. */
  let justOpened = false

  const changed: Catalog["changed"] = (...parts) => {
    for (const part of parts) stale.add(part)
    anyStale.openUnsafe()
  }

  const commands = Effect.map(services.executor.list, (ofHost) => {
    const kept = ofHost.filter(({ name, fallback }) => !fallback || !ofBackend.some((other) => other.name === name))
    const byName = new Map<string, Command>([...ofBackend, ...kept].map((command) => [command.name, command]))
    return [...byName.values(), ...builtInsOf(services).filter(({ name }) => !byName.has(name))]
  })

  const readCommands = Effect.gen(function* () {
    if (services.commands) ofBackend = yield* call(services.commands.list(session))
  })

  const readOptions = Effect.gen(function* () {
    if (services.options) options = (yield* call(services.options.get(session))).map(toOption)
  })

  const sendCommands = Effect.gen(function* () {
    const availableCommands = (yield* commands).map((command) => toCommand(defaultHint, command))
    if (Equal.equals(availableCommands, sentCommands)) return
    sentCommands = availableCommands
    yield* sendUpdate(peer, session.id, { sessionUpdate: "available_commands_update", availableCommands })
  })

  const refreshOptions = Effect.gen(function* () {
    const before = options
    yield* readOptions
    if (Equal.equals(options, before)) return
    yield* sendUpdate(peer, session.id, { sessionUpdate: "config_option_update", configOptions: options })
  })

  /**
   * Zed builds a session's view on its main thread, some tasks after it has read the answer that opens the session, and
   * a list that it handles before then is lost. No delay is sure to be long enough, since that thread may be busy
   * drawing. It answers a request on the same thread, so the list that follows its answer comes late enough.
   */
  const resendCommands = Effect.tryPromise((cancellationSignal) =>
    peer.connection().client.request("_acp-lifetime/ping", {}, { cancellationSignal, stopWaitingOnCancel: true }),
  ).pipe(
    Effect.ignore,
    Effect.map(() => {
      sentCommands = undefined
      changed("host")
    }),
  )

  const logged = Effect.catchCause((cause) => Effect.logWarning("The commands or options could not be read", cause))

  yield* Effect.gen(function* () {
    yield* anyStale.await
    yield* ready
    anyStale.closeUnsafe()
    if (stale.delete("host")) {
      yield* sendCommands
      if (justOpened && editor.dropsEarlyCommands) yield* Effect.forkScoped(resendCommands)
      justOpened = false
    }
    if (stale.delete("commands")) yield* readCommands.pipe(Effect.andThen(sendCommands), logged)
    if (stale.delete("options")) yield* refreshOptions.pipe(inOrder, logged)
  }).pipe(Effect.forever, Effect.forkScoped)

  const set: Catalog["set"] = Effect.fnUntraced(function* (configId, value) {
    if (!services.options || typeof value !== "string") {
      return yield* new InvalidParams({ message: `unknown config option: ${configId}`, data: { configId } })
    }
    return (options = (yield* call(services.options.set(session, configId, value))).map(toOption))
  }, inOrder)

  return {
    commands,
    set,
    load: Effect.all([readCommands, inOrder(readOptions)], { concurrency: 2 }).pipe(
      Effect.map(() => {
        sentCommands = undefined
        justOpened = true
        return services.options ? { configOptions: options } : {}
      }),
    ),
    changed,
    setMode: Effect.fnUntraced(function* (mode) {
      const option = options.find(({ category }) => category === "mode")
      if (!option) return yield* new InvalidParams({ message: `mode not found: ${mode}`, data: { mode } })
      yield* set(option.id, mode)
    }),
  }
})
