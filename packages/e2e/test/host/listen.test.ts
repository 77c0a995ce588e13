import { execFileSync } from "node:child_process"
import { readFileSync, statSync } from "node:fs"
import { join } from "node:path"
import { afterAll, afterEach, beforeAll, expect, it } from "vitest"
import { Dice } from "../../../testing/test/schedules/dice.ts"
import { choose, Latch, type LineProcess, Log, spawnLines, startWire } from "../../src/index.ts"
import { expectTurn } from "../cliSupport.ts"
import { begin, endTurn, isAsk, jobText, kill, said, soon, stages, startWorld, type World } from "./support.ts"

let world: World
let host: { readonly process: LineProcess; readonly url: string }

async function listen(flags: ReadonlyArray<string> = [], env = {}): Promise<void> {
  const lines = new Log<string>()
  const started = spawnLines(world.launch(["--listen", "127.0.0.1:0", ...flags], env), (line) => lines.push(line))
  void started.exited.then(() => lines.end(new Error(started.stderr())))
  host = { process: started, url: await lines.waitFor(() => true) }
}

async function connect(url = host.url, env = {}) {
  const editor = world.editor(["connect", url], env)
  await editor.initialize()
  return editor
}

beforeAll(async () => {
  world = await startWorld()
  await listen()
})
afterEach(() => world.closeEditors())
afterAll(async () => {
  host.process.signal("SIGTERM")
  await host.process.reap()
  await world.close()
})

it("prints its URL, keeps a random token from other users and from its log, and refuses any other", async () => {
  expect(host.url).toMatch(/^ws:\/\/127\.0\.0\.1:\d+\/acp$/)
  const file = join(world.stateDirectory, "listening", "token")
  const token = readFileSync(file, "utf8").trim()
  expect([token.length, statSync(file).mode & 0o777]).toEqual([43, 0o600])
  await expectTurn(await connect(new URL(host.url).port, { ACP_LIFETIME_TOKEN: `${token}\r\n` }), world.model)
  await expect(connect(host.url, { ACP_LIFETIME_TOKEN: "wrong" })).rejects.toThrow(/refused the token/)
  await expect(connect(host.url, { XDG_STATE_HOME: world.sandbox.root })).rejects.toThrow(/Set ACP_LIFETIME_TOKEN/)
  await expect(connect(world.model.url.replace("/v1", "/x y"))).rejects.toThrow(/Cannot reach|not an acp-lifetime host/)
  expect(host.process.stderr()).toContain(file)
  expect(host.process.stderr()).not.toContain(token)
})

it("refuses a port that is taken", async () => {
  const outcome = await world.command("opencode", "--listen", new URL(host.url).host)
  expect(outcome).toMatchObject({ code: 1, stdout: "", stderr: expect.stringMatching(/EADDRINUSE.*another address/) })
})

it("lets a remote editor answer the work of a local one, which has other variables", async () => {
  const desk = world.editor([], { DATABASE_URL: "at the desk" })
  await desk.initialize()
  const { id, job, answer, queuedAnswer } = await begin(world, desk, "asking")
  const remote = await connect()
  remote.onPermission(choose("allow_once"))
  await remote.loadSession(id)
  expect(await Promise.all([answer, queuedAnswer])).toMatchObject([endTurn, endTurn])
  await remote.waitForText(id, "Queued.")
  expect([said(remote, id), job.toolRuns()]).toEqual([`${jobText}Queued.`, 1])
})

it("hides a cut link from the editor at any stage of a command, and at random bytes afterwards", async () => {
  await Promise.all(
    stages.map(async (stage, seed) => {
      await using wire = await startWire(host.url)
      await using editor = await connect(wire.url)
      const cut = new Latch()
      editor.onPermission(async (...request) => (await cut.wait(), choose("allow_once")(...request)))
      const { id, job, answer, queued, queuedAnswer } = await begin(world, editor, stage)
      wire.unplug()
      cut.open()
      job.release()
      if (stage !== "asking") await queued.request()
      const dice = new Dice(seed)
      wire.cutAfter(() => 500 + dice.below(4000))
      wire.plugIn()

      expect(await Promise.all([answer, queuedAnswer])).toMatchObject([endTurn, endTurn])
      expect(said(editor, id), stage).toBe(`${jobText}Queued.`)
      expect([job.notes(), job.calls(), queued.requests.length]).toEqual([["start", "gap", "end"], job.allCalls, 1])
      expect(editor.frames.filter(({ method }) => isAsk(method))).toHaveLength(job.toolRuns())
    }),
  )
})

it("delivers a Cancel that was sent while the link was cut, and shows the turn to a second editor", async () => {
  await using wire = await startWire(host.url)
  await using editor = await connect(wire.url)
  const { id, job, answer } = await begin(world, editor, "gap")
  const other = await connect()
  await other.loadSession(id)
  wire.unplug()
  editor.cancel(id)
  await wire.connections.waitFor((outcome) => outcome === "refused")
  expect(await world.ps()).toContainEqual(expect.objectContaining({ sessionId: id, state: "running" }))
  wire.plugIn()
  expect(await answer).toMatchObject({ stopReason: "cancelled" })
  await expect.poll(() => job.notes().slice(2).toSorted(), soon).toEqual(["hook cancel", "signal cancel"])
  expect([said(editor, id), said(other, id)]).toEqual(["One a.One b.", "One a.One b."])
})

it("has the next host listen on the same port after SIGKILL, where a waiting bridge gets its answers", async () => {
  const editor = await connect()
  const { job, answer, queued, queuedAnswer } = await begin(world, editor, "mid-reply")
  process.kill(world.hostPids().at(-1)!, "SIGKILL")
  await expect(answer).rejects.toThrow(/was cut off/)
  expect(await queuedAnswer).toMatchObject(endTurn)
  expect([job.calls(), queued.requests.length]).toEqual([1, 1])
})

it("closes its port when it is killed and leaves the work running, serves TLS, and hides its token from the model", async () => {
  const before = await connect()
  const { id, job, queued } = await begin(world, before, "gap")
  await before.close()
  await kill(host)
  await expect.poll(() => connect().then(String, String), soon).toMatch(/Cannot reach/)
  job.release()
  await queued.request()

  const [cert, key] = [join(world.sandbox.root, "cert.pem"), join(world.sandbox.root, "key.pem")]
  const request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" })
  const env = { ACP_LIFETIME_TOKEN: "a-chosen-token" }
  await listen(["--tls-cert", cert, "--tls-key", key], env)
  expect(host.url).toMatch(/^wss:/)
  await expect(connect(host.url, env)).rejects.toThrow(/SELF_SIGNED/)
  const editor = await connect(host.url, { ...env, NODE_EXTRA_CA_CERTS: cert })
  editor.onPermission(choose("allow_once"))
  const script = world.model.script([{ tool: "shell", input: { command: "echo token=$ACP_LIFETIME_TOKEN." } }, "Done."])
  await editor.loadSession(id)
  await editor.prompt(id, script.marker)
  expect(editor.text(id)).toMatch(/One b\..*Three b\..*Queued\..*Done\./s)
  expect(queued.requests).toHaveLength(1)
  expect(script.requests[1]?.last).toContain("token=.")
})
