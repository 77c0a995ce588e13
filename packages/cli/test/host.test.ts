import { spawn } from "node:child_process"
import { once } from "node:events"
import * as fs from "node:fs"
import { createServer } from "node:net"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Result } from "effect"
import { describe, expect, it, onTestFinished, vi } from "vitest"
import { parseListenAddress, parseUrl } from "@acp-lifetime/bridge/command/address"
import { findHost } from "@acp-lifetime/bridge/local/election"
import { logFile, prepareHostDirectory } from "@acp-lifetime/bridge/local/files"
import { appendToLog } from "@acp-lifetime/bridge/local/log"
import { type HostFlags, roleOf } from "../src/commandLine/hostFlags.ts"
import { readLine } from "@acp-lifetime/bridge/local/controlProtocol"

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
        console.log(!!await becomeHost(process.argv[1], (socket) => socket.end(process.pid + "\\n")))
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

  it("finds no host in one that ends while the connection waits to be accepted", async () => {
    const directory = scratch()
    const dying = createServer().listen(join(directory, "host-1.sock"))
    await once(dying, "listening")
    const found = findHost(directory)
    dying.close()
    expect(await found).toBeUndefined()
  })
})

describe("a host's files", () => {
  it("are closed to others even if the directory was open, and a place that cannot be used is named", () => {
    const root = scratch()
    fs.mkdirSync(join(root, "host"), { mode: 0o755 })
    expect(fs.statSync(prepareHostDirectory()).mode & 0o777).toBe(0o700)
    fs.rmdirSync(join(root, "host"))
    fs.writeFileSync(join(root, "host"), "")
    expect(prepareHostDirectory).toThrow(/Cannot use .*host \(EEXIST\)/)
  })

  it("hold a log of bounded size, which goes on through an open descriptor", () => {
    scratch()
    prepareHostDirectory()
    const descriptor = fs.openSync(logFile(), "a", 0o600)
    for (let line = 0; line < 500; line++) {
      appendToLog(logFile(), descriptor, `${line}\n`.padStart(line === 498 ? 3_000_000 : 8000))
    }
    fs.closeSync(descriptor)
    for (const file of [logFile(), `${logFile()}.1`]) expect(fs.statSync(file).size).toBeLessThanOrEqual(2 ** 20)
    expect(fs.readFileSync(logFile(), "utf8")).toMatch(/499\n$/)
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
    ephemeral: false,
    listen: undefined,
    origins: [],
    tlsCert: undefined,
    tlsKey: undefined,
    insecure: false,
  }

  it("idle timeouts", () => {
    const millisOf = (idleTimeout: string | undefined) =>
      Object(Result.getOrUndefined(roleOf({ ...flags, idleTimeout }))).idleMillis
    expect([undefined, "90s", " 1.5H", "2 minutes"].map(millisOf)).toEqual([undefined, 90_000, 5_400_000, 120_000])
    expect(["1h30m", "1,5 h"].map(millisOf)).toEqual([5_400_000, 5_400_000])
    for (const typed of ["", "10", "10m later", "0s", "500ms", "-1m", "soon"]) expect(millisOf(typed)).toBeUndefined()
  })

  it("no flag means a bridge, except on Windows", () => {
    const tagOn = (platform: string) => Result.getOrThrow(roleOf(flags, platform))._tag
    expect(["linux", "darwin", "win32"].map(tagOn)).toEqual(["Bridge", "Bridge", "Ephemeral"])
  })

  it("flags that do not go together", () => {
    for (const given of [
      { persist: true, listen: "0" },
      { ephemeral: true, idleTimeout: "1m" },
      { ephemeral: true, persist: true },
      { ephemeral: true, listen: "0" },
      { insecure: true },
      { origins: ["x"] },
    ]) {
      expect(Result.isFailure(roleOf({ ...flags, ...given }))).toBe(true)
    }
  })
})
