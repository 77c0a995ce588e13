/** Plays one multi-cycle command, and one Cancel, through both agents on the real OpenCode with a scripted model. */
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import * as E2e from "@acp-lifetime/e2e"
import { playJob } from "./job.ts"
import { playQuit } from "./quit.ts"
import { timeline } from "./timeline.ts"

type Scene = "finish" | "cancel"

/** Long enough for the three cycles that a Cancel should prevent. */
const watchMillis = 4500

await using model = await E2e.startModel()

async function play(editor: E2e.Editor, scene: Scene): Promise<Array<string>> {
  const { sessionId } = await editor.newSession()
  await editor.waitForUpdate(sessionId, "available_commands_update", ({ availableCommands }) =>
    availableCommands.some(({ name }) => name === "rounds"),
  )
  const script = model.script((_, index) => `Round ${index + 1} done.`)
  const from = editor.frames.length
  const answer = editor.prompt(sessionId, `/rounds ${script.marker}`)
  if (scene === "cancel") {
    await (
      await script.request()
    ).outcome
    await setTimeout(500)
    editor.cancel(sessionId)
    await setTimeout(watchMillis)
  }
  await editor.responseTo(answer)
  return timeline(sessionId, editor.frames.slice(from), script.requests)
}

async function record(agent: (sandbox: E2e.Sandbox) => E2e.Launch): Promise<Record<Scene, Array<string>>> {
  await using sandbox = await E2e.createSandbox({ model, plugins: [join(import.meta.dirname, "plugin")] })
  await using editor = new E2e.Editor(agent(sandbox))
  await editor.initialize()
  return { finish: await play(editor, "finish"), cancel: await play(editor, "cancel") }
}

function print(title: string, left: ReadonlyArray<string>, right: ReadonlyArray<string>): void {
  const row = (a = "", b = ""): void => console.log(`  ${a.padEnd(42)}${b}`.trimEnd())
  console.log(`\n${title}\n`)
  row("opencode acp", "acp-lifetime opencode")
  for (let index = 0; index < Math.max(left.length, right.length); index++) row(left[index], right[index])
}

console.log(`OpenCode ${E2e.opencodeVersion}, unmodified, with a plugin whose /rounds runs four cycles a second apart.`)
console.log("Recording both agents takes about half a minute.")
const stock = await record(E2e.stockAgent)
const ours = await record(E2e.lifetimeAgent)
print("The command runs to its end", stock.finish, ours.finish)
print(`Cancel after the first cycle, then ${watchMillis / 1000} s of watching`, stock.cancel, ours.cancel)

console.log("\nWith acp-lifetime: the editor is killed after the first cycle, and comes back\n")
for (const line of await playQuit(model)) console.log(`  ${line}`)

console.log("\nWith no editor: a job asks, calls you, and is answered from the terminal\n")
await playJob(model, (line) => console.log(`  ${line}`))
