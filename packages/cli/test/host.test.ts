import { spawn } from "node:child_process"
import { once } from "node:events"
import * as fs from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Result } from "effect"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { parseListenAddress, parseUrl } from "@acp-lifetime/bridge/command/address"
import { compare, profileOf } from "../src/host/differences.ts"
import { findHost } from "@acp-lifetime/bridge/local/election"
import { logFile, prepareDirectory, rotateLog } from "@acp-lifetime/bridge/local/files"
import { type HostFlags, roleOf } from "../src/commandLine/hostFlags.ts"
import { table } from "../src/host/manage.ts"
import { type Launch, readLine } from "@acp-lifetime/bridge/local/controlProtocol"

function scratch() {
  const root = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "acp-lifetime-host-")))
  vi.stubEnv("ACP_LIFETIME_STATE_DIR", root)
  onTestFinished(() => {
    vi.unstubAllEnvs()
    fs.rmSync(root, { recursive: true })
  })
  return root
}

describe("the election", () => {
  /** Each candidate stands whenever it is sent a line, and prints whether it has won. */
  function candidates(directory: string, count: number) {
    const script = `
      import { becomeHost } from "@acp-lifetime/bridge/local/election"
      console.log("waiting")
      for await (const _ of process.stdin) {
        console.log(await becomeHost(process.argv[1], (socket) => socket.end(process.pid + "\\n")))
      }`
    return Array.from({ length: count }, () => {
      const child = spawn(process.execPath, ["--input-type=module", "-e", script, directory], {
        cwd: import.meta.dirname,
      })
      onTestFinished(() => void child.kill("SIGKILL"))
      return child
    })
  }

  it("has one winner each time that the last is killed, in a directory too deep for a socket's path", async () => {
    const directory = join(scratch(), "deep é ".repeat(20))
    fs.mkdirSync(directory)
    fs.writeFileSync(join(directory, "host-7.sock"), "not a socket")
    let standing = candidates(directory, 6)
    const nextLines = () => Promise.all(standing.map(async ({ stdout }) => String(await once(stdout, "data")).trim()))
    await nextLines()
    while (standing.length > 0) {
      expect(await findHost(directory)).toBeUndefined()
      const verdicts = nextLines()
      for (const { stdin } of standing) stdin.write("\n")
      const won = await verdicts
      const [winner, ...others] = standing.filter((_, index) => won[index] === "true")
      expect(others).toEqual([])
      expect(await readLine((await findHost(directory))!)).toBe(String(winner!.pid))
      expect(fs.readdirSync(directory)).toHaveLength(1)
      winner!.kill("SIGKILL")
      await once(winner!, "exit")
      standing = standing.filter((each) => each !== winner)
    }
  })
})

describe("a host's files", () => {
  it("are closed to others even if the directory was open, and a place that cannot be used is named", () => {
    const root = scratch()
    fs.mkdirSync(join(root, "background"), { mode: 0o755 })
    expect(fs.statSync(prepareDirectory("background")).mode & 0o777).toBe(0o700)
    fs.writeFileSync(join(root, "listening"), "")
    expect(() => prepareDirectory("listening")).toThrow(/Cannot use .*listening \(EEXIST\)/)
  })

  it("hold a log of bounded size, which goes on through an open descriptor", () => {
    scratch()
    prepareDirectory("background")
    const descriptor = fs.openSync(logFile(), "a", 0o600)
    for (let line = 0; line < 500; line++) {
      rotateLog()
      fs.writeSync(descriptor, `${line}\n`.padStart(8000))
    }
    fs.closeSync(descriptor)
    for (const file of [logFile(), `${logFile()}.1`]) expect(fs.statSync(file).size).toBeLessThan(2 ** 20 + 8000)
    expect(fs.readFileSync(logFile(), "utf8")).toMatch(/499\n$/)
  })
})

describe("a bridge differs from the host", () => {
  const launch = (args: string, env: Launch["env"] = {}, rest: Partial<Launch> = {}): Launch => ({
    version: "1.0.0",
    build: "a",
    cwd: "/project",
    args: `opencode ${args}`.split(" "),
    env: { HOME: "/home/a", ...env },
    ...rest,
  })
  const between = (host: Launch, bridge: Launch) => compare(profileOf(host), profileOf(bridge))
  const none = { code: false, settings: [], hostOnlyFlags: [] }

  it("not by the order or spelling of flags, its folder, its window, or the way to the same binary", () => {
    const root = scratch()
    fs.writeFileSync(join(root, "opencode"), "")
    fs.symlinkSync(join(root, "opencode"), join(root, "link"))
    const host = launch("--persist --budget $2", { PATH: root, PWD: "/a", STARSHIP_SESSION_KEY: "1" })
    const env = { PATH: root, PWD: "/b", XDG_CONFIG_HOME: "/home/a/.config", OPENAI_API_KEY: "" }
    expect(between(host, launch("--budget=$2 --opencode-bin ./link --persist", env, { cwd: root }))).toEqual(none)
    expect(between(launch("--persist --server 4096"), launch("--server=http://127.0.0.1:4096/ --persist"))).toEqual(
      none,
    )
  })

  it("in its settings by a flag, or by any variable that is not a window's", () => {
    const host = launch("--persist", { DATABASE_URL: "a", GROQ_API_KEY: "a", PATH: "/a", STRIPE_PUBLIC_KEY: "a" })
    const bridge = launch("--persist --service --log-level debug", { DATABASE_URL: "b", "app.mode": "b" })
    expect(between(host, bridge)).toEqual({
      code: false,
      settings: ["--service", "DATABASE_URL", "GROQ_API_KEY", "PATH", "STRIPE_PUBLIC_KEY", "app.mode"],
      hostOnlyFlags: ["--log-level"],
    })
  })

  it("in its code by the version, the build, or a newly installed OpenCode", () => {
    for (const other of [{ version: "1.0.1" }, { build: "b" }]) {
      expect(between(launch("--persist"), launch("--persist", {}, other))).toEqual({ ...none, code: true })
    }
    const root = scratch()
    fs.writeFileSync(join(root, "opencode"), "")
    const host = profileOf(launch("--persist", { PATH: root }))
    fs.utimesSync(join(root, "opencode"), 1, 1)
    expect(compare(host, profileOf(launch("--persist", { PATH: root })))).toEqual({ ...none, code: true })
  })
})

describe("as people type them", () => {
  it("addresses to listen on", () => {
    for (const typed of ["127.0.0.1:80", " 80 ", ":80", "ws://127.0.0.1:80/"]) {
      expect(parseListenAddress(typed)).toEqual({ hostname: "127.0.0.1", port: 80 })
    }
    expect(parseListenAddress("LocalHost:0")).toEqual({ hostname: "localhost", port: 0 })
    expect(parseListenAddress("[::1]:7700")).toEqual({ hostname: "::1", port: 7700 })
    for (const typed of ["", "localhost", "localhost:99999", "::1", "localhost:-1", "wss://localhost:1"]) {
      expect(() => parseListenAddress(typed)).toThrow(/takes HOST:PORT/)
    }
  })

  it("addresses to connect to", () => {
    for (const typed of ["ws://127.0.0.1:7700/acp\r\n", "127.0.0.1:7700", "7700", "HTTP://127.0.0.1:7700/"]) {
      expect(parseUrl(typed).href).toBe("ws://127.0.0.1:7700/acp")
    }
    expect(parseUrl("https://localhost/behind/a/proxy").href).toBe("wss://localhost/behind/a/proxy")
    expect(() => parseUrl("ftp://localhost")).toThrow(/not a WebSocket URL/)
    expect(() => parseUrl("ws://me:secret@localhost")).toThrow(/^(?!.*secret).*ACP_LIFETIME_TOKEN/)
  })

  const flags: HostFlags = {
    persist: false,
    idleTimeout: undefined,
    isBackgroundHost: true,
    listen: undefined,
    origins: [],
    tlsCert: undefined,
    tlsKey: undefined,
    insecure: false,
  }

  it("idle timeouts", () => {
    const millisOf = (idleTimeout: string | undefined) =>
      Object(Result.getOrUndefined(roleOf({ ...flags, persist: true, idleTimeout }))).idleMillis
    expect([undefined, "90s", " 1.5H", "2 minutes"].map(millisOf)).toEqual([600_000, 90_000, 5_400_000, 120_000])
    expect(["1h30m", "1,5 h"].map(millisOf)).toEqual([5_400_000, 5_400_000])
    for (const typed of ["", "10", "10m later", "0s", "500ms", "-1m", "soon"]) expect(millisOf(typed)).toBeUndefined()
  })

  it("flags that do not go together", () => {
    for (const given of [
      { persist: true, listen: "0" },
      { idleTimeout: "1m" },
      { insecure: true },
      { origins: ["x"] },
    ]) {
      expect(Result.isFailure(roleOf({ ...flags, ...given }))).toBe(true)
    }
  })
})

it("prints a session on one line, whatever its title holds", () => {
  const session = {
    sessionId: "ses_1",
    directory: "/p",
    state: "waiting",
    queue: ["a"],
    clients: 0,
    cost: 1.5,
  } as const
  expect(table([{ ...session, title: "Two\nlines\u001b[2J", waitingFor: ["permission: shell make"] }])).toBe(
    "SESSION  STATE    QUEUE  COST   DIRECTORY  TITLE          WAITING FOR\n" +
      "ses_1    waiting  1      $1.50  /p         Two lines [2J  permission: shell make",
  )
  const silent = { ...session, state: "unknown", cost: undefined, waitingFor: [] } as const
  expect(table([{ ...silent, unknown: ["state", "title", "cost"] }]).split("\n")).toEqual([
    "SESSION  STATE    QUEUE  COST  DIRECTORY  TITLE  WAITING FOR",
    "ses_1    unknown  1      ?     /p         ?      -",
    "",
    "The backend did not answer in time for 1 of 1 sessions.",
  ])
})
