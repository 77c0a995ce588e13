/** A real agent on a scripted model, either alone or behind the wrapper, with one editor that the checks share. */
import { readdirSync, readFileSync } from "node:fs"
import {
  type AgentName,
  Editor,
  type ModelRequest,
  messageText,
  prepareAgent,
  startModel,
  wrapped,
} from "../src/index.ts"

export type Subject = Awaited<ReturnType<typeof startSubject>>

export const conversation = ({ messages }: ModelRequest) => messages.map(messageText).join("\n")

/** The process that this one has started, and that leads a process group. */
function childOf(parent: number): number {
  const stats = readdirSync("/proc").flatMap((pid) => {
    try {
      const stat = readFileSync(`/proc/${pid}/stat`, "utf8")
      const [state, ppid] = stat.slice(stat.lastIndexOf(")") + 2).split(" ")
      return state !== "Z" && Number(ppid) === parent ? [Number(pid)] : []
    } catch {
      return []
    }
  })
  if (stats.length !== 1) throw new Error(`The wrapper has ${stats.length} children`)
  return stats[0]!
}

export async function startSubject(name: AgentName, isWrapped: boolean) {
  const model = await startModel()
  const agent = await prepareAgent(name, model)
  const launch = { ...(isWrapped ? wrapped(agent.launch, ["--ephemeral"]) : agent.launch), detached: true }

  async function connect() {
    const editor = new Editor(launch)
    return { editor, introduction: await editor.initialize({ session: { cursors: {} } }) }
  }

  /** A bare agent may leave a child behind, or wait for an answer, so its group is killed as an editor would. */
  async function quit() {
    const { editor } = subject
    if (isWrapped) return editor.close()
    editor.process.closeStdin()
    await Promise.race([editor.process.exited, new Promise((resolve) => setTimeout(resolve, 3000))])
    try {
      process.kill(-editor.process.pid!, "SIGKILL")
    } catch {
      // Nothing is left of the group.
    }
    return editor.process.exited
  }

  const subject = {
    name,
    model,
    agent,
    ...(await connect()),
    /** A shell command for which the agent asks permission. */
    guardedShell: (rest = "") => agent.shell(`touch ${crypto.randomUUID()}${rest}`),
    newSession: async () => (await subject.editor.newSession()).sessionId,
    /** Returns once the agent has read all that was sent before. */
    roundTrip: () => subject.editor.request("_test/unknown", {}).catch(() => {}),
    killAgent() {
      const pid = subject.editor.process.pid!
      process.kill(isWrapped ? childOf(pid) : -pid, "SIGKILL")
    },
    async restart() {
      await quit()
      Object.assign(subject, await connect())
    },
    async close() {
      await quit().finally(() => model.close())
      await agent[Symbol.asyncDispose]()
    },
  }
  return subject
}
