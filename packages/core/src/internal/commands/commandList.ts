/** The commands that a user can type in one session. */
import * as Effect from "effect/Effect"
import type { BackendError, CommandInfo, SessionInfo } from "../../Backend.ts"
import type { Command, ListedCommand } from "../../CommandExecutor.ts"
import { within } from "../calls.ts"
import type { Services } from "../runtime/services.ts"
import { givesWay, withBackend } from "./precedence.ts"

/** Remembers the backend's commands for one runtime, so that a typed line can be read without a call to the backend. */
export class CommandList {
  readonly #services: Pick<Services, "commands" | "executor" | "limits" | "port">
  readonly #session: () => SessionInfo
  #ofBackend: ReadonlyArray<CommandInfo> | undefined
  /** Reads are numbered, so that a slow read cannot replace the result of a later one. */
  #readsStarted = 0
  #readKept = 0

  constructor(services: Pick<Services, "commands" | "executor" | "limits" | "port">, session: () => SessionInfo) {
    this.#services = services
    this.#session = session
  }

  /** Whether `known` includes the backend's commands. It is false until the first `refresh` has worked. */
  get isLoaded(): boolean {
    return !this.#services.commands || this.#ofBackend !== undefined
  }

  /** The host's present commands, and the backend's as of the latest `refresh`. This never waits. */
  get known(): Effect.Effect<ReadonlyArray<ListedCommand>> {
    return Effect.map(this.#ofHost, (ofHost) => withBackend(ofHost, this.#ofBackend ?? []))
  }

  /** Reads the backend's commands again. */
  get refresh(): Effect.Effect<void, BackendError> {
    return Effect.suspend(() => {
      const read = ++this.#readsStarted
      const announced = this.#services.commands?.announced?.(this.#session())
      return Effect.map(announced ? Effect.succeed(announced) : this.#readBackend, (ofBackend) => {
        if (read < this.#readKept) return
        this.#readKept = read
        this.#ofBackend = ofBackend
      })
    })
  }

  /** Refreshes the list after the backend has reported a change, unless nobody has asked for the list yet. */
  get followChange(): Effect.Effect<void> {
    return Effect.suspend(() => (this.#readsStarted > 0 ? Effect.ignore(this.refresh, { log: "Debug" }) : Effect.void))
  }

  /** Finds the host's command with this name. The result is `undefined` if the backend is to handle the name. */
  findInHost(name: string): Effect.Effect<Command | undefined, BackendError> {
    return Effect.flatMap(this.#ofHost, (ofHost) => {
      const command = ofHost.find((each) => each.name === name)
      if (!command?.fallback) return Effect.succeed(command)
      return Effect.map(this.#readBackend, (ofBackend) => (givesWay(command, ofBackend) ? undefined : command))
    })
  }

  get #ofHost(): Effect.Effect<ReadonlyArray<Command>> {
    return Effect.map(this.#services.executor.list, (all) =>
      all.filter(({ isOffered }) => isOffered?.(this.#session(), this.#services.port) ?? true),
    )
  }

  get #readBackend(): Effect.Effect<ReadonlyArray<CommandInfo>, BackendError> {
    const { commands, limits } = this.#services
    if (!commands) return Effect.succeed([])
    return Effect.suspend(() => commands.list(this.#session())).pipe(within(limits.callDeadline, "list its commands"))
  }
}
