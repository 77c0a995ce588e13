/** The real Zed on a virtual display, worked with keys and the mouse, and read from its screenshots. */
import { execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { mkdir } from "node:fs/promises"
import { createServer } from "node:http"
import type { AddressInfo } from "node:net"
import { dirname, join } from "node:path"
import { promisify } from "node:util"
import { expect, vi } from "vitest"
import { installZed } from "./install.ts"
import { documented, patience, type Rig } from "./rig.ts"

const run = promisify(execFile)

/** Where the screenshots stay, for a person to look at. */
export const screenshots = join(import.meta.dirname, "..", "..", "..", ".cache", "screenshots")

/** The agent's panel, which is the part of the screen that is read. */
const panel = { left: 500, top: 55, width: 700, height: 710 }

/** Small type is read far better at a larger size. */
const zoom = 2

interface Line {
  readonly text: string
  readonly x: number
  readonly y: number
}

/** Zed's window, with the agent's panel in it. */
export interface Zed {
  press(...keys: ReadonlyArray<string>): Promise<void>
  paste(text: string): Promise<void>
  /** The lines of text on the screen now. */
  read(): Promise<string>
  /** Waits until the screen shows this, and returns all of its text. */
  see(text: string): Promise<string>
  /** Waits for the last line with this text, and clicks on it. */
  click(text: string): Promise<void>
  /** Opens a new thread, and waits until it takes commands. */
  newThread(): Promise<void>
  /** Opens the latest thread again from the history, and waits until Zed has built its view. */
  reopen(): Promise<void>
  /** Types a message and sends it. It returns the index from which that prompt's frames can be found. */
  send(text: string): Promise<number>
  /** Quits as a user does, and waits until Zed has gone. */
  quit(): Promise<void>
  screenshot(name: string): Promise<void>
}

/** The reading of a screenshot gets spaces wrong at times. */
const squeezed = (text: string): string => text.replaceAll(" ", "")

function linesOf(tsv: string): ReadonlyArray<Line> {
  const words = tsv
    .split("\n")
    .slice(1)
    .map((row) => row.split("\t"))
    .filter((row) => row[11]?.trim())
  return [...Map.groupBy(words, (row) => row.slice(2, 5).join()).values()].map((rows) => {
    const [left = 0, top = 0, width = 0, height = 0] = rows.at(-1)?.slice(6, 10).map(Number) ?? []
    return {
      text: rows.map((row) => row[11]).join(" "),
      x: panel.left + (left + width / 2) / zoom,
      y: panel.top + (top + height / 2) / zoom,
    }
  })
}

/** Writes Zed's settings. */
export async function configureZed({ sandbox }: Rig, resources: AsyncDisposableStack): Promise<void> {
  // Zed looks for updates, extensions and an account. This server answers all of that, so nothing leaves the machine.
  const sink = resources.use(createServer((_, response) => response.writeHead(404).end()))
  await once(sink.listen(0, "127.0.0.1"), "listening")
  const url = `http://127.0.0.1:${(sink.address() as AddressInfo).port}`
  const settings = {
    ...(JSON.parse(documented("Zed", "json")) as object),
    server_url: url,
    proxy: url,
    auto_update: false,
    enable_language_server: false,
    prettier: { allowed: false },
    auto_install_extensions: { html: false },
    telemetry: { diagnostics: false, metrics: false },
    session: { trust_all_worktrees: true },
    theme: "One Light",
    cursor_blink: false,
    agent: { default_width: panel.width },
  }
  const newThread = ["agent::NewExternalAgentThread", { agent: { custom: { name: "acp-lifetime" } } }]
  await sandbox.write("../home/.config/zed/settings.json", JSON.stringify(settings))
  await sandbox.write("../home/.config/zed/keymap.json", JSON.stringify([{ bindings: { "ctrl-alt-9": newThread } }]))
}

/** Starts Zed with this file open, and with its folder as the project. `variables` are that project's own. */
export async function startZed(
  rig: Rig,
  resources: AsyncDisposableStack,
  file: string,
  variables: Readonly<Record<string, string>> = {},
): Promise<Zed> {
  const program = installZed()
  const { root } = rig.sandbox
  const project = dirname(file)
  await mkdir(screenshots, { recursive: true })

  // With Composite left on, Zed's window stays black.
  const xvfb = rig.start("Xvfb", ["-displayfd", "1", "-screen", "0", "1200x800x24", "-extension", "Composite"], {})
  const [display] = (await once(xvfb.stdout!, "data")) as [Buffer]
  const env = {
    ...rig.env,
    ...variables,
    DISPLAY: `:${display.toString().trim()}`,
    XDG_RUNTIME_DIR: join(root, "tmp"),
    ZED_ALLOW_EMULATED_GPU: "1",
    ZED_ALLOW_ROOT: "true",
    OMP_THREAD_LIMIT: "1",
  }
  rig.start("openbox", [], { env, stdio: "ignore" })
  const editor = rig.start(program, [project, file], { env, cwd: project, stdio: "ignore" })

  const xdotool = async (...args: ReadonlyArray<string>) => (await run("xdotool", args, { env })).stdout.trim()
  const window = await xdotool("search", "--sync", "--onlyvisible", "--class", "zed")
  await xdotool("windowactivate", "--sync", window)

  async function lines(): Promise<ReadonlyArray<Line>> {
    const picture = join(root, "screen.pgm")
    const crop = `${panel.width}x${panel.height}+${panel.left}+${panel.top}`
    await run(
      "import",
      ["-window", "root", "-crop", crop, "-colorspace", "Gray", "-depth", "8", "-resize", `${100 * zoom}%`, picture],
      { env },
    )
    return linesOf((await run("tesseract", [picture, "-", "--psm", "11", "tsv"], { env })).stdout)
  }

  const zed: Zed = {
    press: async (...keys) => {
      await xdotool("key", ...keys)
    },
    async paste(text) {
      // xclip stays in the background to serve the text, until the next copy or the end of the display.
      const xclip = spawn("xclip", ["-selection", "clipboard"], { env, stdio: ["pipe", "ignore", "ignore"] })
      xclip.stdin.end(text)
      await once(xclip, "exit")
      await zed.press("ctrl+v")
    },
    read: async () => (await lines()).map(({ text }) => text).join("\n"),
    see: (text) =>
      vi.waitFor(async () => {
        const screen = await zed.read()
        expect(squeezed(screen)).toContain(squeezed(text))
        return screen
      }, patience),
    async click(text) {
      const { x, y } = await vi.waitUntil(
        async () => (await lines()).findLast((line) => squeezed(line.text).includes(squeezed(text))),
        patience,
      )
      await xdotool("mousemove", String(Math.round(x)), String(Math.round(y)), "click", "1")
    },
    async newThread() {
      const from = rig.frames().length
      await zed.press("ctrl+alt+9")
      await rig.answer("session/new", from)
      await zed.see("for commands")
    },
    async reopen() {
      const from = rig.frames().length
      await zed.press("ctrl+shift+h", "Return")
      await rig.answer("session/load", from)
      // Zed lists the sessions once it has built the thread's view.
      await rig.answer(
        "session/list",
        rig.frames().findLastIndex(({ method }) => method === "session/load"),
      )
    },
    async send(text) {
      const from = rig.frames().length
      await zed.paste(text)
      await zed.press("Return")
      await rig.frame(({ method }) => method === "session/prompt", from)
      return from
    },
    async quit() {
      await Promise.all([once(editor, "exit"), zed.press("ctrl+q")])
    },
    screenshot: async (name) => {
      await run("import", ["-window", "root", join(screenshots, `${name}.png`)], { env })
    },
  }
  resources.defer(async () => {
    if (editor.exitCode === null) await zed.screenshot("last")
  })
  return zed
}
