/** What the command loads and builds before it can answer. */
import { readFileSync } from "node:fs"
import { mkdtemp, rm, writeFile } from "node:fs/promises"
import { createRequire, stripTypeScriptTypes } from "node:module"
import { dirname, join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import type { ZodType } from "zod/v4"
import { withLazySchemas } from "../../../scripts/lazySchemas.ts"

/** Our own files that a source file loads at once, and the packages that those import. */
function loadedBy(entry: string): { readonly files: Array<string>; readonly packages: Array<string> } {
  const files = new Set([join(import.meta.dirname, "..", "src", entry)])
  const packages = new Set<string>()
  for (const file of files) {
    const code = stripTypeScriptTypes(readFileSync(file, "utf8"))
    for (const [, specifier = ""] of code.matchAll(/^import [^"]*"([^"]*)"/gm)) {
      if (/^(\..*\.ts|@acp-lifetime\/.*)$/.test(specifier)) files.add(createRequire(file).resolve(specifier))
      else if (!/^node:|\.json$/.test(specifier)) packages.add(specifier)
    }
  }
  return { files: [...files], packages: [...packages] }
}

it.each(["localBridge", "connect"])("the %s bridge loads no part of Effect or of the SDK", (name) => {
  const { files, packages } = loadedBy(`../../bridge/src/command/${name}.ts`)
  expect(files.filter((file) => file.endsWith("forwarder.ts"))).toHaveLength(1)
  expect(packages).toEqual(name === "connect" ? ["ws"] : [])
})

it("ps loads no package at once", () => {
  expect(loadedBy("ps/ps.ts").packages).toEqual([])
})

it("loads no package before it knows whether it is a bridge", () => {
  expect(loadedBy("bin.ts").packages).toEqual([])
})

it.each(["v1", "v2"])(
  "builds the SDK's %s schemas at their first use, and each is the same as the SDK's",
  async (version) => {
    const sdk = join(createRequire(import.meta.url).resolve("@agentclientprotocol/sdk"), "..", "..", "..")
    const original = join(sdk, version, "unstable", "schema", "zod.gen.js")
    const directory = await mkdtemp(join(import.meta.dirname, "..", "..", "..", ".cache", "schemas-"))
    onTestFinished(() => rm(directory, { recursive: true }))
    const code = withLazySchemas(readFileSync(original, "utf8")).replace('"../', `"${dirname(original)}/../`)
    const names = Array.from(code.matchAll(/let (built_\w+)/g), ([, name]) => name)
    const probe = `\nexport const countBuilt = () => [${names.join()}].filter(Boolean).length`
    await writeFile(join(directory, "lazy.mjs"), code.replace(/^\/\/# sourceMappingURL=.*/m, "") + probe)
    const lazy = (await import(join(directory, "lazy.mjs"))) as Record<string, ZodType> & { countBuilt(): number }

    expect(lazy.countBuilt()).toBe(0)
    expect(lazy.zInitializeRequest?.safeParse({}).success).toBe(false)
    expect(lazy.countBuilt()).toBeLessThan(names.length / 5)
    const options = { unrepresentable: "any", io: "input" } as const
    for (const [name, schema] of Object.entries((await import(original)) as Record<string, ZodType>)) {
      expect(lazy[name]?.toJSONSchema(options), name).toEqual(schema.toJSONSchema(options))
    }
    expect(lazy.countBuilt()).toBe(names.length)
  },
)
