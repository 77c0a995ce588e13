import { tmpdir } from "node:os"
import { expect, it } from "vitest"
import { commandOf, kindOf, nameOf } from "../src/internal/launches/command.ts"
import { digestOf, isInside, normalize } from "../src/internal/launches/launch.ts"

const openCodeIn = (cwd: string, env: Record<string, string>, flags = {}) =>
  normalize({ agent: "opencode", flags, cwd, env: { HOME: "/home/ann", PWD: cwd, ...env } })

it("makes OpenCode's own paths absolute, since it runs in the home directory", () => {
  const env = { OPENCODE_CONFIG: "ci.json", OPENCODE_CONFIG_DIR: "~/agents", VIRTUAL_ENV: ".venv" }
  expect(openCodeIn("/shop", env, { "opencode-bin": "bin/opencode" })).toEqual({
    agent: "opencode",
    flags: { "opencode-bin": "/shop/bin/opencode" },
    cwd: "/home/ann",
    env: {
      HOME: "/home/ann",
      PWD: "/home/ann",
      OPENCODE_CONFIG: "/shop/ci.json",
      OPENCODE_CONFIG_DIR: "/home/ann/agents",
      VIRTUAL_ENV: ".venv",
    },
  })
})

it("gives two projects one digest only if OpenCode would run the same in both", () => {
  const areEqual = (env: Record<string, string>) =>
    digestOf("salt", openCodeIn("/shop", env)) === digestOf("salt", openCodeIn("/blog", env))
  expect([areEqual({ KEY: "1" }), areEqual({ OPENCODE_CONFIG: "ci.json" })]).toEqual([true, false])
})

it.each([
  ["codex-acp", "npx -y @agentclientprotocol/codex-acp@2.14.1", true],
  ["gemini --acp", "/usr/bin/gemini --acp --model flash", true],
  ["node /agents/codex/1.2.3/index.js", "node /agents/codex/1.3.0/index.js", true],
  ["node /agents/codex/index.js", "node /agents/claude/index.js", false],
  ["npx codex-acp", "npx claude-agent-acp", false],
])("takes `%s` and `%s` for one agent: %s", (first, second, isSame) => {
  expect(kindOf(first.split(" ")) === kindOf(second.split(" "))).toBe(isSame)
})

it("hides nothing of a command that has no secret", () => {
  const agent = "npx -y @google/gemini-cli@0.72.0 --acp --max-tokens 4000 -c model=big".split(" ")
  expect(nameOf({ agent, flags: {}, cwd: "/shop", env: { SSH_AUTH_SOCK: "/run/agent" } })).toEqual(agent)
})

it("names each variable whose value is in an argument, whatever the variable is called", () => {
  const env = { DSN: "mysql://db/shop", HOST: "db/shop-eu", PIN_KEY: "4711", PORT: "4000", HOME: tmpdir() }
  const agent = ["sh", "-c", "serve mysql://db/shop db/shop-eu", "--api-key", "4711", "4000", `--in=${tmpdir()}/x`]
  const name = nameOf({ agent, flags: {}, cwd: "/shop", env })
  expect(name).toEqual(["sh", "-c", "serve <$DSN> <$HOST>", "--api-key", "<$PIN_KEY>", ...agent.slice(5)])
  expect(commandOf(name, env)).toEqual(agent)
})

it("does not take a neighbour with a longer name for the inside of a directory", () => {
  const paths = ["/shop", "/shop/src/", "/shop/..src", "/shop2", "/"]
  expect(paths.map((path) => isInside("/shop", path))).toEqual([true, true, true, false, false])
})
