/** Sends the client one session's commands and config options, and sends them again whenever they differ. */
import type { Backend, Sessions } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Semaphore from "effect/Semaphore"
import { editorOf } from "../editors/editors.ts"
import { InvalidParams } from "../connection/errors.ts"
import type { Peer, Services, View } from "../connection/services.ts"

type Command = Backend.CommandInfo
type Part = "commands" | "options" | "host"
type ConfigOptions = Array<Acp.SessionConfigOption>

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

const logged = Effect.catchCause((cause) => Effect.logWarning("The commands or options could not be read", cause))

/**
 * The commands and config options that a session offers the client. A fiber runs only while the client is being brought
 * up to date.
 */
export class Catalog {
  readonly #services: Services
  readonly #peer: Peer
  readonly #session: Backend.SessionInfo
  readonly #commands: Sessions.Commands
  readonly #view: View
  /** A read of the options that began before a change must not be stored after it. */
  readonly #optionsLock = Semaphore.makeUnsafe(1)
  #stale: ReadonlyArray<Part> = []
  #isUpdating = false
  #sentCommands: ReadonlyArray<Command> | undefined
  #options: ConfigOptions = []
  /** True from the answer that opens the session until the first command list after it. */
  #justOpened = false

  constructor(services: Services, peer: Peer, { info, commands }: Sessions.Attachment, view: View) {
    this.#services = services
    this.#peer = peer
    this.#session = info
    this.#commands = commands
    this.#view = view
  }

  /** Reads everything from the backend, and returns the options for an answer. The next `changed` sends the commands. */
  get load(): Effect.Effect<{ configOptions?: ConfigOptions }, Backend.BackendError> {
    const reads = [Effect.asVoid(this.#commands.list), this.#optionsLock.withPermit(this.#readOptions())]
    return Effect.map(Effect.all(reads, { concurrency: 2 }), () => {
      this.#sentCommands = undefined
      this.#justOpened = true
      return this.#services.options ? { configOptions: this.#options } : {}
    })
  }

  /** The commands that the client is offered. */
  get commands(): Effect.Effect<ReadonlyArray<Command>> {
    return this.#commands.known
  }

  /** Brings the client up to date in the background. `host` is the executor's commands, which need no backend call. */
  changed(...parts: ReadonlyArray<Part>): void {
    this.#stale = [...new Set([...this.#stale, ...parts])]
    if (this.#isUpdating) return
    this.#isUpdating = true
    this.#view.fork(this.#update())
  }

  set(configId: string, value: string | boolean): Effect.Effect<ConfigOptions, Backend.BackendError | InvalidParams> {
    const { options, call } = this.#services
    if (!options || typeof value !== "string") {
      return Effect.fail(new InvalidParams({ message: `unknown config option: ${configId}`, data: { configId } }))
    }
    return Effect.suspend(() => call(options.set(this.#session, configId, value))).pipe(
      Effect.map((changed) => (this.#options = changed.map(toOption))),
      Semaphore.withPermit(this.#optionsLock),
    )
  }

  setMode(mode: string): Effect.Effect<void, Backend.BackendError | InvalidParams> {
    return Effect.suspend(() => {
      const option = this.#options.find(({ category }) => category === "mode")
      if (!option) return Effect.fail(new InvalidParams({ message: `mode not found: ${mode}`, data: { mode } }))
      return Effect.asVoid(this.set(option.id, mode))
    })
  }

  /** Takes a part off the list of stale parts, and returns whether it was on that list. */
  #take(part: Part): boolean {
    const wasStale = this.#stale.includes(part)
    this.#stale = this.#stale.filter((other) => other !== part)
    return wasStale
  }

  #update(): Effect.Effect<void> {
    return Effect.gen({ self: this }, function* () {
      yield* this.#view.ready
      while (this.#stale.length > 0) {
        if (this.#take("host")) {
          yield* this.#sendCommands()
          const mayBeDropped = this.#justOpened && editorOf(this.#peer.clientInfo()).dropsEarlyCommands
          if (mayBeDropped) this.#view.fork(this.#resendCommands())
          this.#justOpened = false
        }
        if (this.#take("commands")) yield* this.#commands.list.pipe(Effect.andThen(this.#sendCommands()), logged)
        if (this.#take("options")) yield* logged(this.#optionsLock.withPermit(this.#refreshOptions()))
      }
      this.#isUpdating = false
    })
  }

  #readOptions(): Effect.Effect<void, Backend.BackendError> {
    return Effect.gen({ self: this }, function* () {
      const { options, call } = this.#services
      if (options) this.#options = (yield* call(options.get(this.#session))).map(toOption)
    })
  }

  #sendCommands(): Effect.Effect<void> {
    return Effect.flatMap(this.commands, (commands) => {
      const defaultHint = editorOf(this.#peer.clientInfo()).sendsPickedCommand ? "arguments, if any" : undefined
      const listed = (command: Command): Acp.AvailableCommand => toCommand(defaultHint, command)
      const availableCommands = commands.map(listed)
      if (Equal.equals(availableCommands, this.#sentCommands?.map(listed))) return Effect.void
      this.#sentCommands = commands
      return this.#view.sendUpdate({ sessionUpdate: "available_commands_update", availableCommands })
    })
  }

  #refreshOptions(): Effect.Effect<void, Backend.BackendError> {
    return Effect.gen({ self: this }, function* () {
      const before = this.#options
      yield* this.#readOptions()
      const configOptions = this.#options
      if (Equal.equals(configOptions, before)) return
      yield* this.#view.sendUpdate({ sessionUpdate: "config_option_update", configOptions })
    })
  }

  /**
   * Sends the command list a second time, for Zed. Zed builds a session's view on its main thread, some time after it
   * has read the answer that opens the session, and loses any list that arrives before then. No delay is sure to be
   * long enough, because that thread may be busy drawing. Zed answers requests on the same thread, so a list that is
   * sent after such an answer is not lost.
   */
  #resendCommands(): Effect.Effect<void> {
    const { client } = this.#peer.connection()
    const ping = Effect.tryPromise((cancellationSignal) =>
      client.request("_acp-lifetime/ping", {}, { cancellationSignal, stopWaitingOnCancel: true }),
    )
    return Effect.map(Effect.ignore(ping), () => {
      this.#sentCommands = undefined
      this.changed("host")
    })
  }
}
