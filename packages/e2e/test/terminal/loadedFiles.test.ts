/** How much the built command loads before it can do anything. */
import { spawnSync } from "node:child_process"
import { mkdtempSync, rmSync, statSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, it, onTestFinished } from "vitest"
import { builtCommand } from "../../src/index.ts"

const report = `
  import { registerHooks } from "node:module"
  const urls = []
  registerHooks({ load: (url, context, next) => (urls.push(url), next(url, context)) })
  process.on("exit", () => console.error(JSON.stringify(urls)))`

// Neither command line starts a host.
it.each([
  { args: ["ps"], files: 5, kilobytes: 40 },
  { args: ["run", "--cwd", "missing", "Hi"], files: 16, kilobytes: 360 },
])("$args loads at most $files files and $kilobytes KB", ({ args, files, kilobytes }) => {
  const home = mkdtempSync(join(tmpdir(), "loaded-"))
  onTestFinished(() => rmSync(home, { recursive: true }))
  const probe = `--import=data:text/javascript,${encodeURIComponent(report)}`
  const options = { cwd: home, env: { HOME: home, ACP_LIFETIME_STATE_DIR: home }, encoding: "utf8" } as const
  const { stdout, stderr } = spawnSync(process.execPath, [probe, builtCommand, ...args], options)
  expect(stdout + stderr).toMatch(/No host is running|is not a folder/)
  const urls = JSON.parse(stderr.trim().split("\n").at(-1) ?? "") as ReadonlyArray<string>
  expect(urls.filter((url) => !url.startsWith("file:"))).toEqual([])
  expect(urls.length).toBeLessThanOrEqual(files)
  expect(urls.reduce((sum, url) => sum + statSync(new URL(url)).size, 0) / 1000).toBeLessThan(kilobytes)
})
