/**
 * CodeCompanion's chat. The plugin is in no package registry, so the real one runs in headless Neovim only if
 * `CODECOMPANION` is set. Otherwise the frames that the real one sent are replayed.
 */
import { execFile } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"
import { delimiter, join } from "node:path"
import { promisify } from "node:util"
import { expect, vi } from "vitest"
import { Editor, type Message, updateOf } from "../src/index.ts"
import { installNeovim } from "./install.ts"
import { documented, patience, type Rig } from "./rig.ts"

const run = promisify(execFile)

/** What a user does in the chat. Each action returns once the editor has sent the agent what it leads to. */
export interface Chat {
  /** Writes a message and presses Enter. */
  send(text: string): Promise<void>
  /** Presses a key in normal mode, such as `q` to cancel or `g2` to allow once. */
  press(key: string): Promise<void>
  /** Waits until no prompt is open, as far as the editor knows. */
  idle(): Promise<void>
  /** The text of the chat. In a replay, that is the messages and requests that came while a prompt was open. */
  read(): Promise<string>
}

/** The checkouts of codecompanion.nvim and plenary.nvim, separated as in `PATH`. */
export const plugins = process.env.CODECOMPANION?.split(delimiter)

const recording = join(import.meta.dirname, "codecompanion.jsonl")

const isRequest = ({ id, method }: Message): boolean => id !== undefined && method !== undefined

/** Fails unless the editor has sent what the recording holds. `vitest --update` records anew. */
export async function expectRecording(rig: Rig): Promise<void> {
  const lines = rig
    .frames()
    .filter(({ from }) => from === "editor")
    .map(({ id, method, params, result }) =>
      // A replay answers the agent's latest request, whatever its id.
      JSON.stringify({ id: method === undefined ? undefined : id, method, params, result }, (_, value: unknown) =>
        value?.constructor === Object
          ? Object.fromEntries(Object.entries(value).toSorted(([a], [b]) => a.localeCompare(b, "en")))
          : value,
      ),
    )
  const text = `${lines.join("\n")}\n`.replaceAll(rig.sandbox.project, "<project>").replaceAll(/ses_\w+/g, "<session>")
  await expect(text).toMatchFileSnapshot(recording)
}

/** Opens a chat in the real plugin, with the documented settings. */
export async function startNeovim(rig: Rig, runtimePaths: ReadonlyArray<string>): Promise<Chat> {
  const program = installNeovim()
  const { root, project } = rig.sandbox
  const paths = runtimePaths.map((path) => `vim.opt.runtimepath:append(${JSON.stringify(path)})\n`).join("")
  const init = await rig.sandbox.write("../init.lua", paths + documented("Neovim with CodeCompanion", "lua"))
  const socket = join(root, "nvim.sock")
  rig.start(program, ["--headless", "--listen", socket, "-u", init], { cwd: project, env: rig.env, stdio: "ignore" })
  await vi.waitUntil(() => existsSync(socket), patience)

  const remote = async (...args: ReadonlyArray<string>) =>
    (await run(program, ["--headless", "--clean", "--server", socket, ...args], { env: rig.env })).stdout
  const chat = (expression: string) =>
    remote(
      "--remote-expr",
      `luaeval('(function(chat) return ${expression} end)(require("codecompanion").last_chat())')`,
    )

  async function type(keys: string): Promise<void> {
    const from = rig.frames().length
    await remote("--remote-send", keys)
    await rig.frame((frame) => frame.from === "editor", from)
  }

  await type(":CodeCompanionChat<CR>")
  await rig.frame(({ params }) => JSON.stringify(params ?? "").includes("available_commands_update"), 0)
  return {
    send: (text) => type(`<Esc>GA${text.replaceAll("<", "<lt>")}<Esc><CR>`),
    press: (key) => type(`<Esc>${key}`),
    idle: () => vi.waitFor(async () => expect(await chat("tostring(chat.current_request)")).toBe("nil"), patience),
    read: () => chat(String.raw`table.concat(vim.api.nvim_buf_get_lines(chat.bufnr, 0, -1, false), "\n")`),
  }
}

/** Opens a chat in which each action sends the next frame of the recording. */
export async function startReplay(rig: Rig, resources: AsyncDisposableStack): Promise<Chat> {
  const { project } = rig.sandbox
  const lines = readFileSync(recording, "utf8").split("\n")
  const editor = resources.use(new Editor({ command: "acp-lifetime", args: ["opencode"], cwd: project, env: rig.env }))
  // The recording holds the answers, and CodeCompanion gives none to a request that is withdrawn.
  editor.onPermission(() => new Promise<never>(() => {}))
  let sessionId = ""
  /** The editor's latest request, unless it has cancelled that. */
  let open: { readonly id: number } | undefined

  function sendNext(): void {
    const line = lines.shift()?.replaceAll("<project>", project).replaceAll("<session>", sessionId)
    if (!line) throw new Error("The recording has ended. Record it again with the real plugin.")
    const message = JSON.parse(line) as Message
    const asked = editor.frames.findLast((frame) => frame.from === "agent" && isRequest(frame))
    if (message.method !== undefined) open = isRequest(message) ? { id: Number(message.id) } : undefined
    editor.send(message.method === undefined ? { ...message, id: asked?.id ?? null } : message)
  }

  const answer = async () => open && (await editor.responseTo(open)).result

  sendNext()
  await answer()
  sendNext()
  sessionId = ((await answer()) as { sessionId: string }).sessionId
  await editor.waitForUpdate(sessionId, "available_commands_update")
  return {
    send: async () => sendNext(),
    press: async () => sendNext(),
    idle: async () => {
      await answer()
    },
    async read() {
      let prompt: Message | undefined
      let text = ""
      for (const frame of editor.frames) {
        const update = updateOf(frame, sessionId)
        if (frame.method === "session/prompt") [prompt, text] = [frame, `${text}\n\n## Me\n\n`]
        else if (
          frame.method === "session/cancel" ||
          (frame.from === "agent" && !frame.method && frame.id === prompt?.id)
        )
          prompt = undefined
        else if (prompt && frame.method === "session/request_permission") text += "\nApproval Required\n"
        else if (prompt && update?.sessionUpdate === "agent_message_chunk" && update.content.type === "text")
          text += update.content.text
      }
      return text
    },
  }
}
