/** What both editors are run against: the built command on their `PATH`, a real OpenCode, and a scripted model. */
import { type ChildProcess, spawn, type SpawnOptions } from "node:child_process"
import { once } from "node:events"
import { readFileSync } from "node:fs"
import { chmod } from "node:fs/promises"
import { delimiter, dirname, join } from "node:path"
import { vi } from "vitest"
import {
  builtCommand,
  createSandbox,
  type Message,
  type Sandbox,
  type ScriptedModel,
  startModel,
  startServer,
} from "../src/index.ts"

/** A frame that passed between the editor and the agent. */
export interface Tapped extends Message {
  readonly from: "editor" | "agent"
}

/** The surroundings of one editor. */
export interface Rig {
  readonly model: ScriptedModel
  readonly sandbox: Sandbox
  /** The editor's whole environment, with `acp-lifetime` on the `PATH`. */
  readonly env: Readonly<Record<string, string>>
  /** The frames so far, of all the agents that the editor has started. */
  frames(): ReadonlyArray<Tapped>
  /** The first frame at or after index `from`, past or future, that matches. */
  frame(matches: (frame: Tapped) => unknown, from: number): Promise<Tapped>
  /** The answer to the editor's first request of this method at or after index `from`. */
  answer(method: string, from: number): Promise<Tapped>
  /** Starts a program that is killed when the rig is disposed of. */
  start(command: string, args: ReadonlyArray<string>, options: SpawnOptions): ChildProcess
}

/** How long to wait for an editor, which says nothing of its progress and so is polled. */
export const patience = { timeout: 180_000, interval: 250 }

const quoted = (word: string): string => `'${word.replaceAll("'", `'\\''`)}'`

/** The first code block of this language under a heading of the guide, so that the documented settings are run. */
export function documented(heading: string, language: string): string {
  const page = readFileSync(new URL("../../../docs/guides/use-an-agent.md", import.meta.url), "utf8")
  const block = new RegExp(`^#+ ${heading}$[^]*?^\`\`\`${language}\n([^]*?)^\`\`\``, "m").exec(page)?.[1]
  if (block === undefined) throw new Error(`docs/guides/use-an-agent.md has no ${language} block under "${heading}"`)
  return block
}

/** What a rig may have beyond the usual. */
export interface RigOptions {
  readonly plugins?: ReadonlyArray<string>
  /** The agent is a bridge to a background host. Otherwise it joins a server of the rig's. */
  readonly usesHost?: boolean
}

/** Starts the surroundings, and adds their clean-up to `resources`. */
export async function startRig(
  resources: AsyncDisposableStack,
  { plugins = [], usesHost }: RigOptions = {},
): Promise<Rig> {
  const model = resources.use(await startModel())
  const sandbox = resources.use(
    await createSandbox({
      model,
      plugins,
      commands: { greet: { template: "Say hello to $ARGUMENTS." } },
      permissions: [{ action: "shell", resource: "rm *", effect: "ask" }],
    }),
  )
  const flags = usesHost
    ? ["--opencode-bin", sandbox.binary]
    : ["--ephemeral", "--server", resources.use(await startServer(sandbox)).url]
  const log = await sandbox.write("../frames.jsonl", "")
  const words = [process.execPath, join(import.meta.dirname, "tap.ts"), log, process.execPath, builtCommand]
  const script = `#!/bin/sh\nexec ${words.map(quoted).join(" ")} "$@" ${flags.map(quoted).join(" ")}\n`
  const wrapper = await sandbox.write("../bin/acp-lifetime", script)
  await chmod(wrapper, 0o755)
  const PATH = [dirname(wrapper), sandbox.env.PATH].join(delimiter)
  // Zed takes its `PATH` from a login shell.
  await sandbox.write("../home/.profile", `export PATH=${quoted(PATH)}\n`)

  const frames = (): ReadonlyArray<Tapped> =>
    readFileSync(log, "utf8")
      .split("\n")
      .slice(0, -1)
      .map((line) => JSON.parse(line) as Tapped)

  const frame: Rig["frame"] = (matches, from) => vi.waitUntil(() => frames().slice(from).find(matches), patience)

  return {
    model,
    sandbox,
    env: { ...sandbox.env, PATH },
    frames,
    frame,
    async answer(method, from) {
      const { id } = await frame((each) => each.from === "editor" && each.method === method, from)
      return frame((each) => each.from === "agent" && each.method === undefined && each.id === id, from)
    },
    start(command, args, options) {
      const child = spawn(command, args, options)
      const exited = once(child, "exit")
      resources.defer(async () => {
        child.kill()
        await exited
      })
      return child
    },
  }
}
