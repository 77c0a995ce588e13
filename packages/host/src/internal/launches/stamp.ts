/** Notices that an agent would now start with another program, login or configuration than the one that is running. */
import { createHash } from "node:crypto"
import { readFileSync, statSync } from "node:fs"
import { dirname, join } from "node:path"
import * as Result from "effect/Result"
import { filesIn, kindOf, locate } from "./command.ts"
import { binaryFlag, homeOf, type Launch, realPath, resolveAt } from "./launch.ts"

const inEach = (directories: ReadonlyArray<string>, ...files: ReadonlyArray<string>): ReadonlyArray<string> =>
  directories.flatMap((directory) => files.map((file) => join(directory, file)))

/** A directory, and all that lie above it. */
const upFrom = (directory: string): ReadonlyArray<string> =>
  dirname(directory) === directory ? [directory] : [directory, ...upFrom(dirname(directory))]

/** `own` is the agent's folder in the home directory, and `folder` is its name in a project. */
const likeGemini = (launch: Launch, own: string, folder: string, system: string): ReadonlyArray<string> => [
  ...inEach([own], "settings.json", ".env", "oauth_creds.json", "trustedFolders.json", "mcpApprovals.json"),
  ...inEach([system], "settings.json", "system-defaults.json"),
  ...inEach([homeOf(launch), ...upFrom(launch.cwd)], ".env", join(folder, ".env")),
  join(launch.cwd, folder, "settings.json"),
]

/**
 * The files that each known agent reads at its start. OpenCode reads its configuration and its logins again by itself, and
 * Claude reads them for each session.
 */
const filesOfAgents: ReadonlyArray<readonly [RegExp, (launch: Launch) => ReadonlyArray<string>]> = [
  [/^(wrap )?opencode$/, () => []],
  [/\bclaude-(agent|code)-acp\b/, () => ["/etc/claude-code/managed-settings.json"]],
  [
    /\bcodex-acp\b/,
    (launch) => [
      ...inEach(
        [launch.env.CODEX_HOME || join(homeOf(launch), ".codex")],
        "auth.json",
        "config.toml",
        "environments.toml",
        ".env",
      ),
      ...inEach(["/etc/codex"], "config.toml", "managed_config.toml", "requirements.toml"),
      join(".codex", "config.toml"),
    ],
  ],
  [
    /^wrap gemini$|\bgemini-cli\b/,
    (launch) =>
      likeGemini(launch, join(launch.env.GEMINI_CLI_HOME || homeOf(launch), ".gemini"), ".gemini", "/etc/gemini-cli"),
  ],
  [
    /^wrap qwen$|\bqwen-code\b/,
    (launch) => likeGemini(launch, launch.env.QWEN_HOME || join(homeOf(launch), ".qwen"), ".qwen", "/etc/qwen-code"),
  ],
]

const filesOf = (launch: Launch): ReadonlyArray<string> | undefined =>
  filesOfAgents.find(([kind]) => kind.test(kindOf(launch.agent)))?.[1](launch)

/** Whether the stamp covers the agent's login and configuration. */
export const isKnownAgent = (launch: Launch): boolean => filesOf(launch) !== undefined

const orAbsent = (read: () => string | Buffer): string | Buffer => Result.getOrElse(Result.try(read), () => "absent")

/** Changes when the agent is installed anew, when its login or configuration changes, or when its folder is replaced. */
export function stampOf(launch: Launch): string {
  const { agent, cwd, flags } = launch
  const [program = "", ...args] = typeof agent === "string" ? [flags[binaryFlag] ?? agent] : agent
  const hash = createHash("sha256")
  const add = (path: string, read: () => string | Buffer): void =>
    void hash.update(`\0${path}\0`).update(orAbsent(read))
  for (const file of [locate(program, launch) ?? program, ...filesIn(args, cwd)].map(realPath)) {
    add(file, () => String(statSync(file).mtimeMs))
  }
  for (const file of filesOf(launch) ?? []) add(file, () => readFileSync(resolveAt(launch, file)))
  add(cwd, () => String(statSync(cwd).ino))
  return hash.digest("base64url")
}
