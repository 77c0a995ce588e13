/** Compares how a bridge was started with how the running host was. It reports names, and never values. */
import { existsSync, realpathSync, statSync } from "node:fs"
import { basename, delimiter, join, resolve } from "node:path"
import * as Result from "effect/Result"
import { parseTarget } from "../target.ts"
import { partArguments } from "../wrap/arguments.ts"
import { resolvePath } from "./files.ts"
import type { Launch } from "./protocol.ts"

/** A launch in a form that can be compared. Each map has a value for each flag or variable. */
export interface Profile {
  /** Which code runs: the version of acp-lifetime, and that of the program beneath it. */
  readonly code: string
  /** What decides which server, account or model does the work. A host with other values is the wrong host. */
  readonly settings: ReadonlyMap<string, string>
  /** The rest, which may matter to a tool or to nobody. */
  readonly surroundings: ReadonlyMap<string, string>
}

export interface Differences {
  readonly code: boolean
  readonly settings: ReadonlyArray<string>
  readonly surroundings: ReadonlyArray<string>
}

const providerVariable =
  /^(OPENCODE|OTEL|AWS|AZURE|GOOGLE|VERTEX|CLOUDFLARE|ANTHROPIC|OPENAI)_|_(API)?(KEY|TOKEN|SECRET|BASE_URL|ENDPOINT|PROXY)$/i
/** Shells, terminals and desktops set these anew for each window. */
const windowVariable =
  /^(_|PWD|OLDPWD|SHLVL|XDG_ACTIVATION_TOKEN|ACP_LIFETIME_(TOKEN|STATE_DIR))$|_(SESSION|PUBLIC)_KEY$/
const harmlessFlags = ["--log-level", "--idle-timeout"]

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
  const { own, agent } = partArguments(launch.args)
  const flags = flagsOf(own)
  const program = agent?.[0]?.trim() ?? flags.get("--opencode-bin") ?? "opencode"
  const binary = locate(program, launch)
  const target = Result.getOrUndefined(parseTarget({ server: flags.get("--server") }))
  // The same words may name other files in another project.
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
  const surroundings = new Map<string, string>()
  for (const [name, value] of flags) (harmlessFlags.includes(name) ? surroundings : settings).set(name, value)
  for (const [name, value] of Object.entries(env)) {
    // The shell that starts a host drops a variable whose name is no identifier.
    if (!value || settings.has(name) || windowVariable.test(name) || !/^[a-z_]\w*$/i.test(name)) continue
    const isSetting = providerVariable.test(name) || env.OPENCODE_CONFIG_CONTENT?.includes(`{env:${name}}`)
    const group = isSetting ? settings : surroundings
    group.set(name, /^OPENCODE_CONFIG(_DIR)?$/.test(name) ? resolvePath(value, launch.cwd) : value)
  }
  const installedAt = binary && target?._tag !== "Joined" ? statSync(binary).mtimeMs : undefined
  return { code: JSON.stringify([launch.version, launch.build, installedAt]), settings, surroundings }
}

const differingNames = (a: ReadonlyMap<string, string>, b: ReadonlyMap<string, string>): ReadonlyArray<string> =>
  [...new Set([...a.keys(), ...b.keys()])].filter((name) => a.get(name) !== b.get(name)).toSorted()

export const compare = (host: Profile, bridge: Profile): Differences => ({
  code: host.code !== bridge.code,
  settings: differingNames(host.settings, bridge.settings),
  surroundings: differingNames(host.surroundings, bridge.surroundings),
})
