/** A scripted agent behind the built command. */
import { mkdir, mkdtemp, readdir, readFile, realpath, rm } from "node:fs/promises"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { expect, onTestFinished } from "vitest"
import { Editor, endHosts, type Launch, type Sandbox, ScriptedAgent, wrapped } from "../../src/index.ts"
import { eventually, isRunning, runCommand } from "../cliSupport.ts"

export const endTurn = { stopReason: "end_turn" }
export const cancelled = { stopReason: "cancelled" }

/** The latest host that has logged its start below this directory. */
export async function hostPid(root: string) {
  const log = (await readdir(root, { recursive: true })).find((path) => path.endsWith("host.log"))!
  return Number([...(await readFile(join(root, log), "utf8")).matchAll(/process (\d+)/g)].at(-1)![1])
}

export async function killHost(root: string) {
  const pid = await hostPid(root)
  process.kill(pid, "SIGKILL")
  await expect.poll(() => isRunning(pid), eventually).toBe(false)
}

/** All of it ends with the test. */
export async function startWorld() {
  const root = await realpath(await mkdtemp(join(tmpdir(), "acp-lifetime-")))
  const project = join(root, "my projéct")
  await mkdir(project)
  const env = {
    PATH: process.env.PATH ?? "",
    HOME: root,
    ACP_LIFETIME_STATE_DIR: join(root, "state"),
    ACP_LIFETIME_NOTIFY: "off",
  }
  const agent = await ScriptedAgent.start()
  const editors: Array<Editor> = []
  const command = (...args: Array<string>) => runCommand({ project, env } as unknown as Sandbox, args)
  const launchOf = (words: Pick<Launch, "command" | "args">): Launch => ({
    ...words,
    cwd: project,
    env,
    detached: true,
  })
  const editorOn = (launch: Launch) => editors[editors.push(new Editor(launch)) - 1]!

  onTestFinished(async () => {
    await Promise.all(editors.map((editor) => editor.close())).finally(async () => {
      await endHosts(root)
      await agent[Symbol.asyncDispose]()
      await rm(root, { recursive: true, force: true, maxRetries: 5 })
    })
  })

  /** An editor on the wrapper, which is not yet initialized. With `[]` for its flags it is a bridge to the host. */
  function editor(flags: ReadonlyArray<string> = ["--ephemeral"], words = agent.command()) {
    return editorOn(wrapped(launchOf(words), flags))
  }

  return {
    root,
    project,
    agent,
    command,
    launchOf,
    editorOn,
    editor,
    /** An initialized editor with a new session. */
    async open(...how: Parameters<typeof editor>) {
      const opened = editor(...how)
      await opened.initialize()
      return { editor: opened, id: (await opened.newSession()).sessionId }
    },
    /** Runs a turn, and returns the prompt as the agent has received it. */
    async turn(editor: Editor, id: string, text: string, reply = "Done.") {
      const answer = editor.prompt(id, text)
      const prompt = await agent.nextPrompt()
      prompt.say(reply)
      prompt.end()
      expect(await answer).toMatchObject(endTurn)
      return prompt
    },
  }
}

export type World = Awaited<ReturnType<typeof startWorld>>
