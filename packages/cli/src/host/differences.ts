/**
 * Compares how a bridge was started with how the running host was started. The result has names only, since a value may
 * be a secret.
 */
import { existsSync, realpathSync, statSync } from "node:fs"
import { basename, delimiter, join, resolve } from "node:path"
import { resolvePath } from "@acp-lifetime/shared/paths"
import * as Result from "effect/Result"
import { parseTarget } from "../opencode/target.ts"
import { splitArguments } from "@acp-lifetime/bridge/command/arguments"
import type { Launch } from "@acp-lifetime/bridge/local/controlProtocol"

/** A launch in a form that can be compared. Each map has a value for each flag or variable. */
export interface Profile {
  /** Which code runs: the version of acp-lifetime, and that of the agent's program. */
  readonly code: string
  /** The flags and variables that can change the work. A host with other values must not serve this bridge. */
  readonly settings: ReadonlyMap<string, string>
  /** The flags that concern only the host itself, such as its log level. */
  readonly hostOnlyFlags: ReadonlyMap<string, string>
}

export interface Differences {
  readonly code: boolean
  readonly settings: ReadonlyArray<string>
  readonly hostOnlyFlags: ReadonlyArray<string>
}

/**
 * The variables that a shell, a terminal or a desktop sets anew for each window. Every other variable may change what a
 * command does, so it must be the same in the host and in the bridge.
 */
const windowVariables: ReadonlySet<string> = new Set(
  [
    "_ PWD OLDPWD SHLVL STARSHIP_SESSION_KEY ATUIN_SESSION ATUIN_HISTORY_ID",
    "TERM COLORTERM COLUMNS LINES TERM_PROGRAM TERM_PROGRAM_VERSION TERM_SESSION_ID GPG_TTY",
    "TMUX TMUX_PANE STY WINDOW ZELLIJ_PANE_ID SSH_TTY SSH_CLIENT SSH_CONNECTION NVIM",
    "ITERM_SESSION_ID KITTY_WINDOW_ID KITTY_PID KITTY_PUBLIC_KEY WEZTERM_PANE WT_SESSION GNOME_TERMINAL_SCREEN",
    "ALACRITTY_WINDOW_ID ALACRITTY_SOCKET ALACRITTY_LOG KONSOLE_DBUS_SERVICE KONSOLE_DBUS_SESSION KONSOLE_DBUS_WINDOW",
    "WINDOWID XDG_ACTIVATION_TOKEN XDG_SESSION_ID DESKTOP_STARTUP_ID GIO_LAUNCHED_DESKTOP_FILE_PID",
    "INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID XPC_SERVICE_NAME SECURITYSESSIONID",
  ].flatMap((names) => names.split(" ")),
)
/** These variables only let a bridge reach its host, and do not change the work. */
const bridgeVariables = ["ACP_LIFETIME_TOKEN", "ACP_LIFETIME_STATE_DIR"]
const hostOnlyFlagNames = ["--log-level", "--idle-timeout"]

/** Each flag with its value, whatever their order, and whether or not an equals sign joins them. */
function flagsOf(args: ReadonlyArray<string>): Map<string, string> {
  const flags = new Map<string, string>()
  let name = "the command"
  for (const arg of args) {
    const flag = /^(--[^=]*)=?(.*)$/s.exec(arg)
    if (flag) name = flag[1] ?? ""
    flags.set(name, `${flags.get(name) ?? ""} ${flag ? flag[2] : arg}`.trim())
  }
  flags.delete("--persist")
  return flags
}

/** The file that a program's name or path leads to from this launch. */
function locate(program: string, { cwd, env }: Launch): string | undefined {
  const places = basename(program) === program ? (env.PATH ?? "").split(delimiter) : [""]
  const found = places.map((place) => resolvePath(join(place, program), cwd)).find((path) => existsSync(path))
  return found && realpathSync(found)
}

/** The file that an argument names, if it names one. */
const fileOf = (word: string, { cwd }: Launch): string | undefined =>
  existsSync(resolve(cwd, word)) && statSync(resolve(cwd, word)).isFile() ? realpathSync(resolve(cwd, word)) : undefined

export function profileOf(launch: Launch): Profile {
  const { env } = launch
  const { own, agent } = splitArguments(launch.args)
  const flags = flagsOf(own)
  const program = agent?.[0]?.trim() ?? flags.get("--opencode-bin") ?? "opencode"
  const binary = locate(program, launch)
  const target = Result.getOrUndefined(parseTarget({ server: flags.get("--server") }))
  // The same arguments may name different files in another project.
  if (agent)
    flags.set("the agent's command", JSON.stringify([binary, ...agent.slice(1).map((word) => fileOf(word, launch))]))
  // A joined server needs no binary, and its address can be written in several ways.
  else if (target?._tag === "Joined") flags.set("--server", target.endpoint.url).delete("--opencode-bin")
  else flags.set("--opencode-bin", binary ?? program)

  const home = env.HOME ?? ""
  const settings = new Map([
    ["XDG_CONFIG_HOME", env.XDG_CONFIG_HOME || join(home, ".config")],
    ["XDG_DATA_HOME", env.XDG_DATA_HOME || join(home, ".local", "share")],
  ])
  const hostOnlyFlags = new Map<string, string>()
  for (const [name, value] of flags) (hostOnlyFlagNames.includes(name) ? hostOnlyFlags : settings).set(name, value)
  for (const [name, value] of Object.entries(env)) {
    if (!value || settings.has(name) || windowVariables.has(name) || bridgeVariables.includes(name)) continue
    settings.set(name, /^OPENCODE_CONFIG(_DIR)?$/.test(name) ? resolvePath(value, launch.cwd) : value)
  }
  const installedAt = binary && target?._tag !== "Joined" ? statSync(binary).mtimeMs : undefined
  return { code: JSON.stringify([launch.version, launch.build, installedAt]), settings, hostOnlyFlags }
}

const differingNames = (a: ReadonlyMap<string, string>, b: ReadonlyMap<string, string>): ReadonlyArray<string> =>
  [...new Set([...a.keys(), ...b.keys()])].filter((name) => a.get(name) !== b.get(name)).toSorted()

export const compare = (host: Profile, bridge: Profile): Differences => ({
  code: host.code !== bridge.code,
  settings: differingNames(host.settings, bridge.settings),
  hostOnlyFlags: differingNames(host.hostOnlyFlags, bridge.hostOnlyFlags),
})
