/** A sandbox in which the built command and OpenCode run as a user's would, with no flags and no settings. */
import { execFile } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { mkdir, symlink, writeFile } from "node:fs/promises"
import { delimiter, join } from "node:path"
import { pathToFileURL } from "node:url"
import { promisify } from "node:util"
import * as E2e from "@acp-lifetime/e2e"
import { Agent } from "./agent.ts"
import { roomyModels } from "./longSession.ts"
import { until } from "./timing.ts"
import { isRunning } from "./usage.ts"

/** The option that loads a file of `probes/` into a Node process. */
export const probe = (name: string): string =>
  `--import=${pathToFileURL(join(import.meta.dirname, "probes", `${name}.ts`)).href}`

/** The one shell command that OpenCode has to ask for. */
export const guardedCommand = "echo guarded"

export class Home implements AsyncDisposable {
  readonly sandbox: E2e.Sandbox
  readonly state: string
  /** Each desktop notice adds a line to this file. */
  readonly notices: string
  /** Node's options for the next host that starts. */
  hostOptions: ReadonlyArray<string> = []
  readonly #profile: () => string | undefined

  private constructor(sandbox: E2e.Sandbox, profile: () => string | undefined) {
    const env: Record<string, string> = {
      ...sandbox.env,
      PATH: [join(sandbox.root, "bin"), sandbox.env.PATH].join(delimiter),
    }
    // Notices are on, as they are by default. They reach the `notify-send` of this home, and so no desktop.
    delete env.ACP_LIFETIME_NOTIFY
    this.sandbox = { ...sandbox, env }
    this.state = join(sandbox.home, ".local", "state", "acp-lifetime")
    this.notices = join(sandbox.root, "notices")
    this.#profile = profile
  }

  /** `profile` gives the directory for CPU profiles, if they are wanted. */
  static async create(model: E2e.ScriptedModel, profile: () => string | undefined): Promise<Home> {
    const permissions = [{ action: "shell", resource: guardedCommand, effect: "ask" as const }]
    const home = new Home(await E2e.createSandbox({ model, models: roomyModels, permissions }), profile)
    const bin = join(home.sandbox.root, "bin")
    await mkdir(bin)
    await symlink(home.sandbox.binary, join(bin, "opencode"))
    await writeFile(join(bin, "notify-send"), `#!/bin/sh\necho "$*" >> '${home.notices}'\n`, { mode: 0o755 })
    await writeFile(home.notices, "")
    return home
  }

  /** The variables of every program. They are the same for all, so that all share one OpenCode server. */
  get env(): Readonly<Record<string, string>> {
    const options = [...this.hostOptions, ...this.#profiling("host")]
    if (options.length === 0) return this.sandbox.env
    return { ...this.sandbox.env, BENCH_HOST_OPTIONS: options.map((option) => JSON.stringify(option)).join(" ") }
  }

  /** The host that has started last. It says so in its log. */
  get hostPid(): number {
    const log = join(this.state, "host", "host.log")
    const starts = existsSync(log) ? [...readFileSync(log, "utf8").matchAll(/has started: .* process (\d+)/g)] : []
    return Number(starts.at(-1)?.[1])
  }

  /** Starts the built command as an editor's agent, and initializes it. */
  editor(args: ReadonlyArray<string> = ["opencode"], nodeOptions: ReadonlyArray<string> = []): Promise<Agent> {
    return this.#start(process.execPath, [...nodeOptions, ...this.#commandLine(args)])
  }

  /** Starts `opencode acp`, and initializes it. */
  stockEditor(): Promise<Agent> {
    return this.#start(this.sandbox.binary, ["acp"])
  }

  /** Runs the built command to its end, and gives its output. It rejects on a failure. */
  command(...args: ReadonlyArray<string>): Promise<string> {
    return this.exec(process.execPath, this.#commandLine(args))
  }

  async exec(program: string, args: ReadonlyArray<string>): Promise<string> {
    const options = { cwd: this.sandbox.project, env: this.env, maxBuffer: Infinity, timeout: 120_000 }
    const running = promisify(execFile)(program, args, options)
    running.child.stdin?.end()
    return (await running).stdout
  }

  /** Ends the host, if one runs, and waits until its process has gone. */
  async shutDown(): Promise<void> {
    const pid = this.hostPid
    if (!isRunning(pid)) return
    await this.exec(process.execPath, [E2e.builtCommand, "shutdown", "--force"])
    await until("the host has exited", () => !isRunning(pid))
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.shutDown().finally(() => this.sandbox.close())
  }

  #profiling(kind: string): Array<string> {
    const directory = this.#profile()
    return directory === undefined ? [] : ["--cpu-prof", `--cpu-prof-dir=${join(directory, kind)}`]
  }

  #commandLine(args: ReadonlyArray<string>): Array<string> {
    const passOn = this.env.BENCH_HOST_OPTIONS ? [probe("passOn")] : []
    return [...passOn, ...this.#profiling(args[0] ?? "command"), E2e.builtCommand, ...args]
  }

  async #start(command: string, args: ReadonlyArray<string>): Promise<Agent> {
    const agent = new Agent({ command, args, cwd: this.sandbox.project, env: this.env })
    await agent.initialize().catch((error: unknown) => agent[Symbol.asyncDispose]().then(() => Promise.reject(error)))
    return agent
  }
}
