/** Notices that an agent would now start with another program, login or configuration than the one that is running. */
import { createHash } from "node:crypto"
import { readFileSync, statSync } from "node:fs"
import { join, resolve } from "node:path"
import * as Result from "effect/Result"
import { filesIn, kindOf, locate } from "./command.ts"
import { binaryFlag, homeOf, type Launch, realPath } from "./launch.ts"

const inEach = (directories: ReadonlyArray<string>, ...files: ReadonlyArray<string>): ReadonlyArray<string> =>
  directories.flatMap((directory) => files.map((file) => join(directory, file)))

const likeGemini =
  (folder: string) =>
  (launch: Launch): ReadonlyArray<string> => [
    ...inEach([join(homeOf(launch), folder), folder], "settings.json", "oauth_creds.json", ".env"),
    ...inEach([homeOf(launch), "."], ".env"),
  ]

/**
 * The files that each known agent reads only at its start. A file that an agent rewrites all the time, such as
 * `~/.claude.json`, is left out. OpenCode reads its configuration and its logins again by itself.
 */
const filesOfAgents: ReadonlyArray<readonly [RegExp, (launch: Launch) => ReadonlyArray<string>]> = [
  [/^(wrap )?opencode$/, () => []],
  [
    /\bcodex-acp\b/,
    (launch) => inEach([launch.env.CODEX_HOME || join(homeOf(launch), ".codex"), ".codex"], "auth.json", "config.toml"),
  ],
  [
    /\bclaude-(agent|code)-acp\b/,
    (launch) =>
      inEach(
        [launch.env.CLAUDE_CONFIG_DIR || join(homeOf(launch), ".claude"), ".claude"],
        "settings.json",
        "settings.local.json",
        ".credentials.json",
      ),
  ],
  [/^wrap gemini$|\bgemini-cli\b/, likeGemini(".gemini")],
  [/^wrap qwen$|\bqwen-code\b/, likeGemini(".qwen")],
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
  for (const file of filesOf(launch) ?? []) add(file, () => readFileSync(resolve(cwd, file)))
  add(cwd, () => String(statSync(cwd).ino))
  return hash.digest("base64url")
}
