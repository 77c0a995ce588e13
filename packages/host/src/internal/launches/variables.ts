/** Which of a client's variables an agent gets, and which of them tell one launch from another. */
import * as Record from "effect/Record"

type Variables = Readonly<Record<string, string>>

const names = (...lines: ReadonlyArray<string>): ReadonlySet<string> =>
  new Set(lines.flatMap((line) => line.split(" ")))

/**
 * The variables that a shell, a terminal or a desktop sets anew for each window, and the one that only says where the host
 * is. Every other variable may change what a command does.
 */
const windowVariables = names(
  "_ PWD OLDPWD SHLVL STARSHIP_SESSION_KEY ATUIN_SESSION ATUIN_HISTORY_ID",
  "TERM COLORTERM COLUMNS LINES TERM_PROGRAM TERM_PROGRAM_VERSION TERM_SESSION_ID GPG_TTY",
  "TMUX TMUX_PANE STY WINDOW ZELLIJ_PANE_ID SSH_TTY SSH_CLIENT SSH_CONNECTION NVIM",
  "ITERM_SESSION_ID KITTY_WINDOW_ID KITTY_PID KITTY_PUBLIC_KEY WEZTERM_PANE WT_SESSION GNOME_TERMINAL_SCREEN",
  "ALACRITTY_WINDOW_ID ALACRITTY_SOCKET ALACRITTY_LOG KONSOLE_DBUS_SERVICE KONSOLE_DBUS_SESSION KONSOLE_DBUS_WINDOW",
  "WINDOWID XDG_ACTIVATION_TOKEN XDG_SESSION_ID DESKTOP_STARTUP_ID GIO_LAUNCHED_DESKTOP_FILE_PID",
  "INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID XPC_SERVICE_NAME SECURITYSESSIONID",
  "ACP_LIFETIME_STATE_DIR",
)

/** The paths that OpenCode's own process reads. Its commands run in the project, so they find any other relative path. */
const pathsOfOpenCode = names(
  "OPENCODE_CONFIG OPENCODE_CONFIG_DIR XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME XDG_CACHE_HOME",
  "NODE_EXTRA_CA_CERTS SSL_CERT_FILE GOOGLE_APPLICATION_CREDENTIALS AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE",
)

/** All that an agent needs in order to start and to find its stored sessions. None of these holds a secret. */
const storageVariables =
  /^(PATH|PATHEXT|HOME|USERPROFILE|(LOCAL)?APPDATA|SYSTEMROOT|TMPDIR|XDG_\w+_HOME|OPENCODE_(DB|DISABLE_\w+))$/i

export const variablesThatMatter = (env: Variables): Variables =>
  Record.filter(env, (_, name) => !windowVariables.has(name))

/** The token would let a model's commands reach the host. */
export const forAgent = (env: Variables): Variables => Record.remove(env, "ACP_LIFETIME_TOKEN")

/** The variables for an agent that runs in `cwd` and not where its client is. */
export const forSharedAgent = (env: Variables, cwd: string, resolve: (path: string) => string): Variables => ({
  ...Record.map(Record.remove(env, "OLDPWD"), (value, name) =>
    pathsOfOpenCode.has(name) && value.trim() ? resolve(value.trim()) : value,
  ),
  ...("PWD" in env && { PWD: cwd }),
})

/** The variables for an agent that only reads sessions. */
export const forReading = (env: Readonly<Record<string, string | undefined>>): Variables =>
  Record.filter(env, (value, name): value is string => value !== undefined && storageVariables.test(name))
