/** A sandbox for hosts, and a three-cycle job that a test can hold at each of its stages. */
import { randomUUID } from "node:crypto"
import { mkdirSync, readFileSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { expect } from "vitest"
import * as E2e from "../../src/index.ts"
import { linesOf, recordedBinary, runCommand } from "../cliSupport.ts"

export const soon = { timeout: 60_000, interval: 25 }
export const endTurn = { stopReason: "end_turn" }

/** Where a job waits, in order. At `asking` it waits for the user, and at `over` for nothing. */
export const stages = ["silent", "mid-reply", "gap", "asking", "last reply", "over"] as const
export type Stage = (typeof stages)[number]

/** All that the model says in a job, without the blank lines between messages. */
export const jobText = "One a.One b.Two.Three a.Three b."
export const said = (editor: E2e.Editor, sessionId: string) => editor.text(sessionId).replaceAll("\n", "")

export type World = Awaited<ReturnType<typeof startWorld>>
export type Job = ReturnType<World["job"]>

export async function startWorld() {
  const model = await E2e.startModel()
  const sandbox = await E2e.createSandbox({
    model,
    plugins: [join(import.meta.dirname, "plugin")],
    permissions: [{ action: "shell", resource: "*", effect: "ask" }],
  })
  const binary = await recordedBinary(sandbox, "bin/opencode")
  const command = (...args: Array<string>) => runCommand(sandbox, args)
  const stateDirectory = join(sandbox.env.XDG_STATE_HOME!, "acp-lifetime")
  const editors: Array<E2e.Editor> = []

  function launch(args: ReadonlyArray<string>, env = {}, entry = E2e.builtCommand): E2e.Launch {
    const agent = args[0] === "connect" ? [] : ["opencode", "--opencode-bin", binary.path]
    const all = [entry, ...agent, ...args]
    return {
      command: process.execPath,
      args: all,
      cwd: sandbox.project,
      env: { ...sandbox.env, ...env },
      detached: true,
    }
  }

  /** A job that waits at this stage, and at no other, until `release`. */
  function job(stage: Stage) {
    const folder = join(sandbox.root, `job-${randomUUID()}`)
    mkdirSync(folder)
    const latch = new E2e.Latch()
    const holdAt = (here: Stage) => (here === stage ? [{ hold: latch }] : [])
    const endGap = () => writeFileSync(join(folder, "go"), "")
    if (stage !== "gap") endGap()
    const tool = { tool: "shell", input: { command: `echo ran >> ${folder}/tool` } }
    const script = model.script(
      [
        [...holdAt("silent"), "One a.", ...holdAt("mid-reply"), "One b."],
        ...(stage === "asking" ? [tool] : []),
        "Two.",
        ["Three a.", ...holdAt("last reply"), "Three b."],
      ],
      { marker: folder },
    )
    const notes = () => linesOf(join(folder, "notes"))
    return {
      stage,
      prompt: `/job ${folder}`,
      notes,
      calls: () => script.requests.length,
      /** How often a whole job calls the model. */
      allCalls: stage === "asking" ? 4 : 3,
      toolRuns: () => linesOf(join(folder, "tool")).length,
      async reached(editor: E2e.Editor, sessionId: string) {
        if (stage === "silent") await latch.reached
        else if (stage === "mid-reply") await editor.waitForText(sessionId, "One a.")
        else if (stage === "last reply") await editor.waitForText(sessionId, "Three a.")
        else if (stage !== "asking") await expect.poll(notes, soon).toContain(stage === "gap" ? "gap" : "end")
        else await editor.waitFor(({ method, params }) => isAsk(method) && Object(params).sessionId === sessionId)
      },
      release: () => (latch.open(), endGap()),
    }
  }

  return {
    model,
    sandbox,
    binary,
    command,
    launch,
    job,
    stateDirectory,
    /** Each host that has started, in their order. */
    hostPids: () =>
      Array.from(
        readFileSync(join(stateDirectory, "host", "host.log"), "utf8").matchAll(/has started: .* process (\d+)/g),
        ([, pid]) => Number(pid),
      ),
    ps: async (): Promise<Array<Record<string, unknown>>> => JSON.parse((await command("ps", "--json")).stdout),
    /** An editor that is not yet initialized. */
    editor(...how: Parameters<typeof launch>) {
      editors.push(new E2e.Editor(launch(...how)))
      return editors.at(-1)!
    },
    closeEditors: () => Promise.all(editors.splice(0).map((editor) => editor.close())),
    async close() {
      await this.closeEditors().finally(() => sandbox.close().finally(() => model.close()))
    },
  }
}

export const isAsk = (method: string | undefined) => method === "session/request_permission"

/** Ends the editor's agent as Zed does: SIGKILL to its whole process group. */
export async function kill({ process: agent }: { readonly process: E2e.LineProcess }): Promise<void> {
  process.kill(-agent.pid!, "SIGKILL")
  await agent.exited
}

/** Starts a job in a new session, and returns when it has reached its stage and the host has a prompt queued behind it. */
export async function begin(world: World, editor: E2e.Editor, stage: Stage) {
  const { sessionId: id } = await editor.newSession()
  const job = world.job(stage)
  const answer = editor.prompt(id, job.prompt)
  await job.reached(editor, id)
  const queued = world.model.script(() => "Queued.")
  const queuedAnswer = editor.prompt(id, queued.marker)
  if (stage === "over") await queuedAnswer
  // The host reads a connection's messages in order.
  else await editor.request("session/list", {})
  return { id, job, answer, queued, queuedAnswer }
}
