/** `/job FOLDER` runs three cycles. It keeps its notes in the folder, and each gap lasts until a file appears there. */
import { appendFileSync, existsSync } from "node:fs"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import { withLifetime } from "@acp-lifetime/plugin"

export default withLifetime({
  id: "job",
  async setup(ctx) {
    const folders = new Map<string, string>()
    const note = (sessionID: string, entry: string) =>
      folders.has(sessionID) && appendFileSync(join(folders.get(sessionID)!, "notes"), `${entry}\n`)
    await ctx.session.hook("interrupt", ({ sessionID, intent }) => void note(sessionID, `hook ${intent}`))
    await ctx.command.transform((commands) =>
      commands.add({
        name: "job",
        async execute({ sessionID, prompt: { text: folder } }, { signal }) {
          folders.set(sessionID, folder)
          note(sessionID, "start")
          signal.addEventListener("abort", () => note(sessionID, `signal ${signal.reason?.intent}`))
          for (let cycle = 1; cycle <= 3; cycle++) {
            if (cycle === 2) note(sessionID, "gap")
            while (cycle === 2 && !signal.aborted && !existsSync(join(folder, "go"))) await setTimeout(20)
            if (signal.aborted) return
            await ctx.session.prompt({ sessionID, text: `${folder} cycle ${cycle}` })
            await ctx.session.wait({ sessionID })
          }
          note(sessionID, "end")
        },
      }),
    )
  },
})
