import { execFile } from "node:child_process"
import { join } from "node:path"
import { promisify } from "node:util"
import { expect, it } from "vitest"

it("prints the timelines of both agents", async () => {
  const main = join(import.meta.dirname, "..", "src", "demo", "main.ts")
  const { stdout } = await promisify(execFile)(process.execPath, [main])
  const [, finish = "", cancel = ""] = stdout.split(/.*acp-lifetime opencode\n/)
  const count = (scene: string, pattern: RegExp) => {
    const rows = scene.split("\n")
    const matches = (cells: Array<string>) => cells.filter((cell) => pattern.test(cell)).length
    return { stock: matches(rows.map((row) => row.slice(0, 44))), ours: matches(rows.map((row) => row.slice(44))) }
  }
  expect(count(finish, /is called/)).toEqual({ stock: 4, ours: 4 })
  expect(count(finish, /streams/)).toEqual({ stock: 0, ours: 4 })
  expect(count(cancel, /answers cancelled/).ours).toBe(1)
  const quit = stdout.slice(stdout.indexOf("With acp-lifetime"))
  expect(quit).toMatch(
    /is killed.*called \(4\).*loads the thread.*Round 1 done\. Round 2 done\. Round 3 done\. Round 4 done\."\n/s,
  )
  expect(quit).toMatch(/ps: running/)
  expect(quit).toMatch(/run --detach.*notice: waiting.*Allow once.*notice: done.*The report is written\.\n$/s)
})
