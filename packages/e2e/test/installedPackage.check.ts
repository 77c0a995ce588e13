/** Installs the package from a tarball and from a git URL, and uses it on this Node and on Node 20. */
import { globSync } from "node:fs"
import { mkdtemp, realpath, rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { delimiter, dirname, join } from "node:path"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import manifest from "../../../package.json" with { type: "json" }
import { entries, root } from "../../../scripts/entries.ts"
import { createSandbox, Editor, startModel } from "../src/index.ts"
import { createConsumer, installNode20, repository, run, tarball } from "./consumer.ts"

const pinned = (name: keyof typeof manifest.devDependencies) => `${name}@${manifest.devDependencies[name]}`
const pluginTypes = (["effect", "@opencode/plugin", "@types/node"] as const).map(pinned)

const routes = [
  { route: "a tarball, with @opencode/plugin", folder: "packed", untyped: "" },
  { route: "a git URL, alone", folder: "cloned", untyped: "plugin" },
]

let temp: string
const nodes = { "this Node": process.execPath, "Node 20": "" }

beforeAll(async () => {
  temp = await realpath(await mkdtemp(join(tmpdir(), "acp-lifetime install ")))
  const results = await Promise.allSettled([
    tarball(join(temp, "tarball")).then((file) => createConsumer(join(temp, "packed"), [file, ...pluginTypes])),
    repository(join(temp, "repository")).then((url) => createConsumer(join(temp, "cloned"), [url])),
    installNode20().then((node) => (nodes["Node 20"] = node)),
  ])
  for (const result of results) if (result.status === "rejected") throw result.reason
}, 600_000)

afterAll(() => rm(temp, { recursive: true, force: true }))

describe.each(routes)("installed from $route", ({ folder, untyped }) => {
  const consumer = (...path: Array<string>) => join(temp, folder, ...path)

  it("has one copy of effect", () => {
    expect(globSync("**/node_modules/effect/package.json", { cwd: consumer() })).toHaveLength(1)
  })

  it("has the notices of the code that the command inlines", () => {
    expect(globSync(consumer("node_modules", "acp-lifetime", "dist", "cli", "THIRD_PARTY_NOTICES.md"))).toHaveLength(1)
  })

  it("has the README, the changelog and every page of the docs", () => {
    const pagesIn = (cwd: string) => globSync(["README.md", "CHANGELOG.md", "docs/**"], { cwd }).toSorted()
    expect(pagesIn(consumer("node_modules", "acp-lifetime"))).toEqual(pagesIn(root))
  })

  it("type-checks a consumer", async () => {
    const tsc = join(root, "node_modules", "typescript", "bin", "tsc")
    const files = entries.filter(({ name }) => name !== untyped).map(({ name }) => join("types", `${name}.ts`))
    const options = "--strict --module nodenext --skipLibCheck --declaration --emitDeclarationOnly --outDir out"
    expect(await run(consumer(), process.execPath, tsc, ...options.split(" "), ...files)).toBe("")
  })

  describe.each(["this Node", "Node 20"] as const)("on %s", (node) => {
    it("imports each entry point, with the exports of its source", async () => {
      const specifiers = entries.map(({ specifier }) => specifier)
      const expected = await Promise.all(
        entries.map(async ({ source }) => Object.keys(await import(source)).toSorted()),
      )
      expect(JSON.parse(await run(consumer(), nodes[node], "exports.js", ...specifiers))).toEqual(expected)
    })

    it("streams both cycles of a kit plugin's command through the bin", async () => {
      await using model = await startModel()
      await using sandbox = await createSandbox({ model, plugins: [consumer("plugin")] })
      const script = model.script(["First. ", "Second."])
      await using editor = new Editor({
        command: consumer("node_modules", ".bin", "acp-lifetime"),
        args: ["opencode"],
        cwd: sandbox.project,
        env: {
          ...sandbox.env,
          PATH: [dirname(nodes[node]), dirname(sandbox.binary), sandbox.env.PATH].join(delimiter),
        },
      })
      await editor.initialize()
      const { sessionId } = await editor.newSession()

      expect(await editor.prompt(sessionId, `/twice ${script.marker}`)).toMatchObject({ stopReason: "end_turn" })
      expect(editor.text(sessionId)).toMatch(/^First\.\s+Second\.$/)
      expect(script.requests[1]?.last).toContain("aborted: false, companion: true")
    })
  })
})
