/** What a host can tell from a wrapped agent's command: which agent it is, where its files are, and what is secret in it. */
import { existsSync, statSync } from "node:fs"
import { basename, delimiter, isAbsolute, resolve } from "node:path"
import type { Agent } from "@acp-lifetime/core/Agents"
import * as Result from "effect/Result"
import type { Launch, Place } from "./launch.ts"
import { variablesThatMatter } from "./variables.ts"

/** Takes the place of a secret in a stored command. */
const hidden = "<hidden>"

const secretName = /key|token(?!s)|secret|passw|credential|auth|bearer|cookie|header/i
const secretValue = /^(sk|pk|rk|gh[a-z]|github_pat|glpat|xox[a-z]|hf)[-_][\w-]{12,}$|^(AKIA|AIza|eyJ)[\w.-]{12,}$/
/** A secret inside a longer argument, as in a URL's query, a line of JSON or a shell's command. */
const secretSetting = /((?:key|token|secret|password|authorization)["']?\s*[=:]).+/is

/** Takes the place of a variable's value in a stored command, as in `<$DATABASE_URL>`. */
const reference = /<\$([^<>]+)>/g
const isReference = (text: string): boolean => text !== "" && text.replace(reference, "") === ""

/** A shorter value would match a word of the command by chance. */
const shortestValue = (name: string): number => (secretName.test(name) ? 4 : 8)

/** Paths are stored as they are, like the session's directory. */
const isPath = (text: string): boolean => isAbsolute(text) && existsSync(text)

/** Puts a reference in the place of each variable's value that an editor or a shell has expanded into an argument. */
function withReferences(argument: string, env: Place["env"]): string {
  const [longest] = Object.entries(variablesThatMatter(env))
    .filter(([name, value]) => value.length >= shortestValue(name) && argument.includes(value) && !isPath(value))
    .toSorted(([, a], [, b]) => b.length - a.length)
  if (!longest) return argument
  const [name, value] = longest
  return argument
    .split(value)
    .map((rest) => withReferences(rest, env))
    .join(`<$${name}>`)
}

/** Hides what has the name or the form of a secret. `before` is the word before this one. */
function withoutSecrets(word: string, before = ""): string {
  const [, name = "", value = word] = /^([\w.-]+=)(.*)$/s.exec(word) ?? []
  const followsSecretFlag = /^-[\w-]+$/.test(before) && (secretName.test(before) || before === "-H")
  if (followsSecretFlag && !word.startsWith("-")) return isReference(word) ? word : hidden
  if (isReference(value)) return word
  // A variable that is set through `env` or `docker -e` is a variable like any other.
  if (secretName.test(name) || /^[A-Z_][A-Z\d_]*=$/.test(name) || secretValue.test(value)) return name + hidden
  return word.replace(/(?<=:\/\/)[^/@\s]+(?=@)/g, hidden).replace(secretSetting, `$1${hidden}`)
}

/** The agent's name for the journal and for lists: its command, with no variable's value and no secret. */
export const nameOf = ({ agent, env }: Launch): Agent =>
  typeof agent === "string"
    ? agent
    : agent.map((word, index) =>
        withoutSecrets(index === 0 || isPath(word) ? word : withReferences(word, env), agent[index - 1]),
      )

/** The command that a stored name stands for with these variables. A variable that is not set leaves its argument hidden. */
export const commandOf = (name: Agent, env: Place["env"]): Agent =>
  typeof name === "string"
    ? name
    : name.map((word) => word.replace(reference, (_, variable: string) => env[variable] ?? hidden))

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

/** Whether a command that was read from the journal is still enough to start the agent from. */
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
