/** The scene with no editor: a job is started, asks, calls the user, is answered from the terminal, and ends. */
import { execFile } from "node:child_process"
import { readFile } from "node:fs/promises"
import { setTimeout } from "node:timers/promises"
import * as E2e from "@acp-lifetime/e2e"

export async function playJob(model: E2e.ScriptedModel, print: (line: string) => void): Promise<void> {
  await using sandbox = await E2e.createSandbox({
    model,
    permissions: [{ action: "shell", resource: "*", effect: "ask" }],
  })
  const noticeFile = await sandbox.write("../notices", "")
  const options = {
    cwd: sandbox.project,
    env: { ...sandbox.env, ACP_LIFETIME_NOTIFY: `(cat; echo) >> '${noticeFile}'` },
  }

  /** Shows `shown` as what was typed, runs the command with `args`, and gives its output. */
  async function type(shown: string, ...args: Array<string>): Promise<string> {
    print(`$ acp-lifetime ${shown}`)
    const output = await new Promise<string>((resolve, reject) =>
      execFile(process.execPath, [E2e.builtCommand, ...args], options, (error, stdout) =>
        error ? reject(error) : resolve(stdout.trim()),
      ),
    )
    output.split("\n").forEach((line) => print(line))
    return output
  }

  async function showNotice(index: number): Promise<void> {
    for (const deadline = AbortSignal.timeout(60_000); ; await setTimeout(50, undefined, { signal: deadline })) {
      const line = (await readFile(noticeFile, "utf8")).split(/\n+/).slice(0, -1)[index]
      if (line === undefined) continue
      const { event, text } = JSON.parse(line) as Record<string, string>
      return print(`        (a notice: ${event}. ${text})`)
    }
  }

  const prompt = "Write the report"
  model.script([{ tool: "shell", input: { command: "touch report.txt" } }, "The report is written."], {
    marker: prompt,
  })
  const until = "test -f report.txt"
  const job = ["run", "--opencode-bin", sandbox.binary, "--detach", "--until", until, prompt]
  const id = (await type(`run --detach --until '${until}' "${prompt}"`, ...job)).slice(0, 12)
  await showNotice(0)
  await type(`answer ${id} once`, "answer", id, "once")
  await showNotice(1)
  await type(`wait ${id}`, "wait", id)
}
