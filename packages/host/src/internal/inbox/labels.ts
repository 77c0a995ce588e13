/** The short texts of an entry. */
import { type Agents, Content, type SessionEvent, type Turn } from "@acp-lifetime/core"

const labelLength = 200

/** The start of a text, on one line. It is copied, because a slice would keep the whole of a long text in memory. */
export function label(text: string): string {
  const line = text
    .trimStart()
    .slice(0, 4 * labelLength)
    .replaceAll(/\s+/g, " ")
    .trimEnd()
  const start = line.length > labelLength ? `${line.slice(0, labelLength - 1).replace(/[\uD800-\uDBFF]$/, "")}…` : line
  return structuredClone(start)
}

/** A permission request or a question in a few words. */
export const describeRequest = (request: SessionEvent.Of<"PermissionAsked" | "QuestionAsked">): string =>
  label(
    request._tag === "PermissionAsked"
      ? `permission: ${request.action} ${request.resources.join(", ")}`
      : `question: ${request.fields[0]?.description ?? request.title}`,
  )

/** The start of a prompt, or of a command as it was typed. */
export const describePrompt = ({ command, content }: Pick<Turn.Request, "command" | "content">): string =>
  label(command ? `/${command.name} ${command.text}` : Content.textOf(Content.from(content)))

/** Programs that only start the program which a later argument names. */
const runners = /^(env|node|npx|pnpx|pnpm|yarn|bun|bunx|deno|uv|uvx|pipx|python[\d.]*)$/
/** What may stand between a runner and its program. After any other flag, the next argument may be that flag's secret. */
const beforeProgram = /^(-y|--yes|-q|--quiet|-m|--|dlx|run|\w+=.*)$/s
const plainPath = /^(?!-)([A-Za-z]:)?[\p{L}\p{N}_@.~+/\\ -]+$/u

/** A package's script, whose own name says little, as in `node_modules/@acp/codex-acp/dist/index.js`. */
const packageScript = /^.*node_modules[/\\](?:@[^/\\]+[/\\])?(\w[^/\\]*)[/\\].*\.[cm]?js$/

const programOf = (path: string): string =>
  packageScript.exec(path)?.[1] ??
  (path.split(/[/\\]/).at(-1) ?? path).replace(/(?<=.)@.*$|\.(exe|cmd|[cm]?[jt]s|py)$/i, "")

/** The name of an agent's program, such as `codex-acp` for `npx -y @zed/codex-acp@1`. It shows none of that program's arguments. */
export function nameOfAgent(agent: Agents.Agent): string {
  if (typeof agent === "string") return label(agent)
  const [command = "", ...args] = agent
  const name = programOf(command)
  const rest = args.slice(args.findIndex((arg) => !beforeProgram.test(arg)))
  return runners.test(name) && plainPath.test(rest[0] ?? "") ? nameOfAgent(rest) : label(name)
}
