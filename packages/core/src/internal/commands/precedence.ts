/**
 * Decides which command a name stands for when several commands have it. This is the only place that does. In order of
 * precedence, they are:
 *
 * 1. a command of the host's that is no fallback,
 * 2. a command of the backend's that has no `alias`,
 * 3. a command of the host's with `fallback: true`, such as `/status`,
 * 4. a command of the host's with `fallback: "last"`, such as `/undo`,
 * 5. a command of the backend's with an `alias`, under which it is listed if it loses its name.
 *
 * Among the host's commands of one rank, the one that was registered last wins.
 */
import type { CommandInfo } from "../../Backend.ts"

/** What decides the precedence of a registered command. */
interface Ranked {
  readonly name: string
  readonly fallback?: boolean | "last" | undefined
}

const rankOf = ({ fallback }: Ranked): number => (fallback === "last" ? 0 : fallback ? 1 : 2)

/** Keeps one of the registered commands for each name. They must be given in the order of their registration. */
export function amongRegistered<Registered extends Ranked>(commands: ReadonlyArray<Registered>): Array<Registered> {
  const byName = new Map<string, Registered>()
  const lastResorts = commands.filter(({ fallback }) => fallback === "last")
  for (const command of [...commands.filter(({ fallback }) => fallback !== "last"), ...lastResorts]) {
    const earlier = byName.get(command.name)
    if (!earlier || rankOf(command) >= rankOf(earlier)) byName.set(command.name, command)
  }
  return [...byName.values()]
}

/** Whether a registered command is hidden by one of the backend's commands. */
export const givesWay = ({ name, fallback }: Ranked, ofBackend: ReadonlyArray<CommandInfo>): boolean =>
  !!fallback && ofBackend.some((other) => other.name === name && other.alias === undefined)

/** The backend's commands and then the host's, with one command for each name. */
export function withBackend<Registered extends Ranked>(
  ofHost: ReadonlyArray<Registered>,
  ofBackend: ReadonlyArray<CommandInfo>,
): Array<Registered | CommandInfo> {
  const kept = ofHost.filter((command) => !givesWay(command, ofBackend))
  const underFreeName = (command: CommandInfo): CommandInfo =>
    command.alias && kept.some(({ name }) => name === command.name) ? { ...command, name: command.alias } : command
  const all = [...ofBackend.map(underFreeName), ...kept]
  return [...new Map(all.map((command) => [command.name, command])).values()]
}
