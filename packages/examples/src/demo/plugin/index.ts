/** An ordinary plugin that knows nothing of acp-lifetime. `/rounds` runs four cycles, a second apart. */
import { setTimeout } from "node:timers/promises"
import type { Plugin } from "@opencode/plugin"

export default {
  id: "example.rounds",
  async setup(ctx) {
    await ctx.command.transform((commands) =>
      commands.add({
        name: "rounds",
        async execute({ sessionID, prompt }) {
          for (let round = 1; round <= 4; round++) {
            if (round > 1) await setTimeout(1000)
            await ctx.session.prompt({ sessionID, text: prompt.text })
            await ctx.session.wait({ sessionID })
          }
        },
      }),
    )
  },
} satisfies Plugin.Plugin
