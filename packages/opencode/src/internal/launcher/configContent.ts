/** Adds a plugin to the value of `OPENCODE_CONFIG_CONTENT`. OpenCode appends its list to those of the config files. */
import * as Result from "effect/Result"
import { type Node, type ParseError, parseTree } from "jsonc-parser"
import { type Problem, problem } from "./problem.ts"

/** OpenCode fills in these variables before it parses, so one may stand where JSON allows only a value. */
const variable = /\{(?:env|file):[^}]+\}/g

// The message quotes none of the content, which may hold a provider's key.
const malformed = problem(
  'OPENCODE_CONFIG_CONTENT must be a JSON or JSONC object, and its "plugins" a list. Correct or unset it, then restart the agent.',
)

/** Inserts `member` into `text` as the last member of the object or array `parent`. */
const append = (text: string, parent: Node, member: string): string => {
  const last = parent.children?.at(-1)
  const position = last ? last.offset + last.length : parent.offset + 1
  return text.slice(0, position) + (last ? "," : "") + member + text.slice(position)
}

/** The user's text stays as it is, apart from the added plugin. */
export const withPlugin = (content: string, plugin: string): Result.Result<string, Problem> => {
  const text = content.trim()
  // Digits are valid both as a value and inside a string, and the same number of them keeps every offset.
  const parsable = text.replace(variable, (match) => "1".repeat(match.length))
  const errors: Array<ParseError> = []
  const config = parseTree(parsable, errors, { allowTrailingComma: true, allowEmptyContent: true })
  if (errors.length > 0) return Result.fail(malformed)
  if (config === undefined) return Result.succeed(JSON.stringify({ plugins: [plugin] }))
  if (config.type !== "object") return Result.fail(malformed)

  // If a key is repeated, its last value counts.
  const plugins = config.children?.findLast(({ children }) => children?.[0]?.value === "plugins")?.children?.[1]
  if (plugins === undefined) return Result.succeed(append(text, config, `"plugins":${JSON.stringify([plugin])}`))
  return plugins.type === "array"
    ? Result.succeed(append(text, plugins, JSON.stringify(plugin)))
    : Result.fail(malformed)
}
