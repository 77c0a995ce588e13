/** Starts the user's host, apart from the editor and from the project that happen to need it first. */
import { closeSync, fstatSync, openSync, readFileSync } from "node:fs"
import { stateDirectory } from "@acp-lifetime/shared/paths"
import { hostCommand } from "./controlProtocol.ts"
import { logFile } from "./files.ts"

/**
 * The variables that the host needs for itself: to know its user, to run Node and to reach the desktop.
 * An agent gets none of them, but those of its own launch.
 */
const ownVariables = [
  /^(HOME|USER|LOGNAME|PATH|LANG|LC_\w+|TZ|XDG_\w+)$/,
  /^((DY)?LD_LIBRARY_PATH|ELECTRON_RUN_AS_NODE|NODE_(EXTRA_CA_CERTS|USE_\w+|COMPILE_CACHE)|SSL_CERT_(FILE|DIR))$/,
  /^(ACP_LIFETIME_NOTIFY|DISPLAY|WAYLAND_DISPLAY|DBUS_SESSION_BUS_ADDRESS)$/,
  /^(https?|no)_proxy$/i,
]

/**
 * An editor kills its agent's process group, or its tree of children. `detached` takes the host out of the group, and
 * this shell, which exits at once, takes it out of the tree. `cd` goes to the home directory.
 */
const launcherScript = 'cd; "$@" &'

/** Starts a process, and waits until that process has become the host or has found that another host runs. */
export async function startHost(command: string, logLevel: string | undefined): Promise<void> {
  const { spawn } = await import("node:child_process")
  const logDescriptor = openSync(logFile(), "a", 0o600)
  const logStart = fstatSync(logDescriptor).size
  const kept = Object.entries(process.env).filter(([name]) => ownVariables.some((pattern) => pattern.test(name)))
  const words = [process.execPath, command, hostCommand, ...(logLevel === undefined ? [] : [logLevel])]
  const launcher = spawn("/bin/sh", ["-c", launcherScript, "sh", ...words], {
    cwd: "/",
    env: { ...Object.fromEntries(kept), ACP_LIFETIME_STATE_DIR: stateDirectory() },
    detached: true,
    stdio: ["ignore", "pipe", logDescriptor],
  })
  closeSync(logDescriptor)
  const isReady = await new Promise<boolean>((resolve, reject) => {
    launcher.on("error", reject)
    launcher.stdout?.once("data", () => resolve(true)).once("end", () => resolve(false))
  })
  launcher.stdout?.destroy()
  if (isReady) return
  const logged = readFileSync(logFile()).subarray(logStart).toString()
  const cause = /^acp-lifetime: error: (.*)$/m.exec(logged)?.[1]
  throw new Error(cause ?? `The background host did not start. Its log is ${logFile()}.`)
}
