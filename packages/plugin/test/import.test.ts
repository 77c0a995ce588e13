import { execFile } from "node:child_process"
import { promisify } from "node:util"
import { expect, it } from "@effect/vitest"

it("wraps a plugin in plain Node, without OpenCode's packages", async () => {
  const program = `
    import { registerHooks } from "node:module"
    registerHooks({
      resolve(specifier, context, next) {
        if (specifier.startsWith("@opencode/")) throw new Error(specifier + " is not installed")
        return next(specifier, context)
      },
    })
    const { withLifetime } = await import(process.argv[1])
    console.log(Object.keys(withLifetime({ id: "example", setup() {} })).join())
  `
  const entry = new URL("../src/index.ts", import.meta.url).href
  const { stdout } = await promisify(execFile)(process.execPath, ["--input-type=module", "-e", program, entry])
  expect(stdout.trim()).toBe("id,effect")
})
