import { execFile } from "node:child_process"
import { once } from "node:events"
import { copyFileSync, cpSync, mkdirSync } from "node:fs"
import { createServer } from "node:net"
import { dirname, join } from "node:path"
import { promisify } from "node:util"
import { connect } from "acp-lifetime/client"
import { afterAll, beforeAll, expect, it } from "vitest"
import * as E2e from "../../src/index.ts"
import { hostPid } from "../wrap/support.ts"
import { isRunning } from "../cliSupport.ts"

let sandbox: E2e.Sandbox
const command = (...args: Array<string>) => E2e.inSandbox(sandbox, args)
const complaintOf = (...args: Array<string>) =>
  command(...args).then(String, (error: { stderr: string }) => error.stderr)
/** Starts a host for another reason than the page. */
const startHost = () => E2e.inSandbox(sandbox, ["opencode", "--idle-timeout", "1s"])

async function pair(link: string) {
  const headers = { authorization: `Bearer ${link.split("#pair=")[1]}` }
  return (await fetch(new URL("/pair", link), { method: "POST", headers })).text()
}

async function listWith(link: string, token: string) {
  await using client = await connect(new URL("/sessions", link), { token })
  return await client.list()
}

beforeAll(async () => {
  // No prompt is sent here, so the model is never called.
  sandbox = await E2e.createSandbox({ model: { url: "http://127.0.0.1:1/v1" } })
})

afterAll(() => command("shutdown", "--force").finally(() => sandbox.close()))

it("serves a paired browser again after a restart, until it is revoked or the page is off", async () => {
  const link = await command("web", "--listen", "0")
  const { origin, port } = new URL(link)
  expect(link).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/#pair=[\w-]{43}$/)
  const token = await pair(link)

  expect(await complaintOf("web", "--listen", "0.0.0.0:0")).toContain("--insecure")
  expect(await complaintOf("web", "--tls-cert", "none.pem", "--tls-key", "none.key")).toContain("none.pem")
  expect(await complaintOf("web", "--revoke", "nobody")).toContain("--list")
  expect(await listWith(link, token)).toEqual([])

  await command("shutdown")
  await startHost()
  await expect.poll(() => listWith(link, token), { timeout: 60_000 }).toEqual([])

  await command("shutdown")
  expect(await command("web", "--revoke", (await command("web", "--list")).slice(0, 4).toUpperCase())).toContain(
    "Revoked",
  )
  const again = await command("web")
  expect(new URL(again).origin).toBe(origin)
  await expect(listWith(link, token)).rejects.toMatchObject({ reason: "unauthorized" })

  await command("web", "--off")
  // The port is free again. While another program has it, the command says so and does not move the page.
  const other = createServer()
  await once(other.listen(Number(port), "127.0.0.1"), "listening")
  expect(await complaintOf("web")).toContain("--listen")
  other.close()
})

it("names the files of the page that are missing, and the host goes on", async () => {
  await command("shutdown")
  const [cli, web] = [join(sandbox.root, "dist", "cli"), join(sandbox.root, "dist", "web")]
  cpSync(dirname(E2e.builtCommand), cli, { recursive: true })
  const serve = () =>
    promisify(execFile)(process.execPath, [join(cli, "bin.mjs"), "web", "--listen", "0"], { env: sandbox.env })
  await expect(serve()).rejects.toMatchObject({ stderr: expect.stringContaining(web) })
  const pid = await hostPid(sandbox.root)
  cpSync(join(E2e.builtCommand, "../../web"), web, { recursive: true })
  expect((await serve()).stdout).toContain("#pair=")
  expect(isRunning(pid)).toBe(true)
})

it("reads a setting of version 1", async () => {
  await command("shutdown")
  const folder = join(sandbox.env.XDG_STATE_HOME!, "acp-lifetime", "web")
  mkdirSync(folder, { recursive: true })
  copyFileSync(join(import.meta.dirname, "..", "fixtures", "web-setting-v1.json"), join(folder, "setting.json"))
  expect(await command("web")).toMatch(/^https:\/\/agents\.example\.com\/#pair=/)
})
