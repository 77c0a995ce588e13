/** What a host can tell from a wrapped agent's command: which agent it is, where its files are, and what is secret in it. */
import { statSync } from "node:fs"
import { basename, delimiter, isAbsolute, resolve } from "node:path"
import type { Agent } from "@acp-lifetime/core/Agents"
import * as Result from "effect/Result"
import type { Launch, Place } from "./launch.ts"

/** Takes the place of a secret in a stored command. */
const hidden = "<hidden>"

const secretName = /key|token(?!s)|secret|passw|credential|auth|bearer|cookie|header/i
const secretValue = /^(sk|pk|rk|gh[a-z]|github_pat|glpat|xox[a-z]|hf)[-_][\w-]{12,}$|^(AKIA|AIza|eyJ)[\w.-]{12,}$/
/** A secret inside a longer argument, as in a URL's query, a line of JSON or a shell's command. */
const secretSetting = /((?:key|token|secret|password|authorization)["']?\s*[=:]).+/is
/** A shorter value of a variable would match words of the command by chance. */
const shortestSecret = 8

/**
 * The agent's name for the journal and for lists. An argument is hidden if its name or its form is that of a secret, or if
 * it holds the value of a variable that is named like one.
 */
export function nameOf({ agent, env }: Launch): Agent {
  if (typeof agent === "string") return agent
  const secrets = Object.entries(env).flatMap(([name, value]) =>
    secretName.test(name) && value.length >= shortestSecret && !isAbsolute(value) ? [value] : [],
  )
  const isSecret = (text: string): boolean => secretValue.test(text) || secrets.some((each) => text.includes(each))
  return agent.map((word, index) => {
    const before = agent[index - 1] ?? ""
    if (/^-[\w-]+$/.test(before) && (secretName.test(before) || before === "-H") && !word.startsWith("-")) return hidden
    const [, name, value = ""] = /^([\w.-]+=)(.*)$/s.exec(word) ?? []
    // A variable that is set through `env` or `docker -e` is a variable like any other.
    if (name && (secretName.test(name) || /^[A-Z_][A-Z\d_]*=$/.test(name) || isSecret(value))) return name + hidden
    if (isSecret(word)) return hidden
    return word.replace(/(?<=:\/\/)[^/@\s]+(?=@)/g, hidden).replace(secretSetting, `$1${hidden}`)
  })
}

const isFile = (path: string): boolean =>
  Result.getOrElse(
    Result.try(() => statSync(path).isFile()),
    () => false,
  )

/** The file that a program's name or path leads to from this place. */
export const locate = (program: string, { cwd, env }: Place): string | undefined =>
  (basename(program) === program ? (env.PATH ?? "").split(delimiter) : [""])
    .map((directory) => resolve(cwd, directory, program))
    .find(isFile)

/** The files that the arguments name, such as the script of an interpreter. */
export const filesIn = (args: ReadonlyArray<string>, cwd: string): ReadonlyArray<string> =>
  args.map((word) => resolve(cwd, word)).filter(isFile)

/** Gives a command that was typed in `cwd`, in a form that means the same in any directory. */
export const withAbsolutePaths = (command: ReadonlyArray<string>, cwd: string): ReadonlyArray<string> =>
  command.map((word, index) =>
    (index > 0 || basename(word) !== word) && isFile(resolve(cwd, word)) ? resolve(cwd, word) : word,
  )

/** Whether a stored name is still enough to start the agent from. */
export const canRun = (name: Agent, place: Place): boolean =>
  typeof name === "string" ||
  (!name.some((word) => word.includes(hidden)) &&
    locate(name[0] ?? "", place) !== undefined &&
    name.every((word) => !isAbsolute(word) || !isScript(word) || isFile(word)))

const isScript = (word: string): boolean => /\.([cm]?[jt]s|py|sh)$/.test(word)

/** Words of a command that only run the agent. */
const isRunner = (word: string): boolean =>
  /^(env|node|npx|npm|pnpm|yarn|bunx?|deno|uvx?|pipx|python[\d.]*|sh|bash|exec|dlx|run|x)(\.exe|\.cmd)?$/.test(word)

/** Says which agent a command runs, whatever its flags, its version and the way in which it is installed. */
export function kindOf(agent: Agent): string {
  if (typeof agent === "string") return agent
  const word = agent.find((each) => !/^-|=/.test(each) && !isRunner(basename(each))) ?? agent[0] ?? ""
  // Many packages have a script of the same name, so a script is known by its whole path.
  const name = isScript(word) ? word.replace(/\d+(\.\d+)+/g, "") : basename(word).replace(/(?<=.)@.*|\.(exe|cmd)$/, "")
  return `wrap ${name}`
}
