/** Adds a plugin to the value of `OPENCODE_CONFIG_CONTENT`. OpenCode appends its list to those of the config files. */
import * as Option from "effect/Option"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { type Problem, problem } from "./problem.ts"

const Config = Schema.fromJsonString(
  Schema.StructWithRest(Schema.Struct({ plugins: Schema.optionalKey(Schema.Array(Schema.Unknown)) }), [
    Schema.Record(Schema.String, Schema.Unknown),
  ]),
)

// Each pattern matches strings first, so that it leaves their contents alone.
const comment = /("(?:[^"\\]|\\.)*")|\/\/.*|\/\*[^]*?\*\//g
const trailingComma = /("(?:[^"\\]|\\.)*")|,(?=\s*[\]}])/g
const variable = /("(?:[^"\\]|\\.)*")|\{(?:env|file):[^}]+\}/g

export const withPlugin = (content: string, plugin: string): Result.Result<string, Problem> => {
  // OpenCode fills in `{env:NAME}` before it parses, so one may stand where JSON allows only a value.
  const variables: Array<string> = []
  const json = content
    .replace(comment, (_, text?: string) => text ?? " ")
    .replace(variable, (match, text?: string) => text ?? `"\\u0000${variables.push(match) - 1}"`)
    .replace(trailingComma, "$1")
    .trim()

  return Option.match(Schema.decodeOption(Config)(json || "{}"), {
    // The parser's own message would quote the content, which may hold a provider's key.
    onNone: () =>
      Result.fail(
        problem(
          'OPENCODE_CONFIG_CONTENT must be a JSON or JSONC object, and its "plugins" a list. Correct or unset it, then restart the agent.',
        ),
      ),
    onSome: (config) =>
      Result.succeed(
        JSON.stringify({ ...config, plugins: [...(config.plugins ?? []), plugin] }).replace(
          /"\\u0000(\d+)"/g,
          (match, index: string) => variables[Number(index)] ?? match,
        ),
      ),
  })
}
