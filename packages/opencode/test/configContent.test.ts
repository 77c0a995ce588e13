import { expect, it } from "@effect/vitest"
import * as Result from "effect/Result"
import { withPlugin } from "../src/internal/launcher/configContent.ts"

const merged = (content: string) => Result.getOrThrow(withPlugin(content, "/a dir"))

it.each(["", " \r\n", "{}", "\uFEFF{}", "// nothing"])("adds the plugin to %j", (content) => {
  expect(merged(content)).toBe('{"plugins":["/a dir"]}')
})

it("keeps the user's settings, and their plugins first", () => {
  const config = { model: "a/b", plugins: ["-opencode.goal", { package: "x", options: { n: null } }] }
  expect(JSON.parse(merged(JSON.stringify(config)))).toEqual({ ...config, plugins: [...config.plugins, "/a dir"] })
})

it("reads comments and trailing commas, but not within strings", () => {
  const content = `{ // the "model\r\n "url": "http://x/*y*/,]\\"", /* " */ "plugins": ["p", /* last */ ], }`
  expect(merged(content)).toBe(content.replace('"p"', '"p","/a dir"'))
})

it("leaves OpenCode's variables for it to fill in", () => {
  const settings = '"limit": {env:LIMIT}, "key": "{file:~/key}", "model": {file:/a//b}'
  expect(merged(`{ ${settings} }`)).toBe(`{ ${settings},"plugins":["/a dir"] }`)
})

it("adds to the list that counts when the key is repeated", () => {
  expect(JSON.parse(merged('{"plugins": ["a"], "plugins": []}'))).toEqual({ plugins: ["/a dir"] })
})

it.each(['{"key": "secret"', '["secret"]', '{"plugins": "secret"}', "secret"])(
  "refuses %j without quoting it",
  (content) => {
    const { message } = Result.getOrThrow(Result.flip(withPlugin(content, "/a dir")))
    expect(message).toContain("OPENCODE_CONFIG_CONTENT must be")
    expect(message).not.toContain("secret")
  },
)
