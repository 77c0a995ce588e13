/** A project plugin whose commands the fault tests run. */
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import type { Sandbox } from "../../src/index.ts"

const kit = join(import.meta.dirname, "..", "..", "..", "..", "dist", "lib", "plugin", "src", "index.mjs")

/**
 * `/thrice TEXT` runs three cycles. `/hold TEXT` runs one, and then waits for its signal. Writing another `edition`
 * makes OpenCode reload the plugin.
 */
export const writePlugin = (sandbox: Sandbox, { project = sandbox.project, edition = 1 } = {}): Promise<string> =>
  sandbox.write(
    join(project, ".opencode", "plugins", "faults.js"),
    `import { once } from "node:events"
    import { appendFileSync } from "node:fs"
    import { withLifetime } from ${JSON.stringify(kit)}

    export default withLifetime({
      id: "faults",
      async setup(ctx) {
        const note = (sessionID, line) => appendFileSync(${JSON.stringify(sandbox.root)} + "/" + sessionID, line + "\\n")
        const cycle = async ({ sessionID, prompt }) => {
          await ctx.session.prompt({ sessionID, text: prompt.text })
          await ctx.session.wait({ sessionID })
        }
        await ctx.session.hook("interrupt", ({ sessionID, intent }) => note(sessionID, "hook " + intent))
        await ctx.command.transform((commands) => {
          commands.add({
            name: "thrice",
            async execute(input, { signal }) {
              for (let count = 0; count < 3 && !signal.aborted; count++) await cycle(input)
            },
          })
          commands.add({
            name: "hold",
            description: "Edition ${edition}",
            async execute(input, { signal }) {
              signal.addEventListener("abort", () => note(input.sessionID, "signal " + signal.reason.intent))
              await Promise.all([cycle(input), once(signal, "abort")])
            },
          })
        })
      },
    })`,
  )

/** What the plugin's signal and interrupt hook have heard for a session. */
export function heard(sandbox: Sandbox, sessionId: string): Array<string> {
  const file = join(sandbox.root, sessionId)
  return existsSync(file) ? readFileSync(file, "utf8").trimEnd().split("\n") : []
}
