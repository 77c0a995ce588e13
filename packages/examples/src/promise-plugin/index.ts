/** `/repeat <prompt>` sends a prompt three times, with a pause of `interval` milliseconds between. */
import { setTimeout } from "node:timers/promises"
import { withLifetime } from "acp-lifetime/plugin"

export default withLifetime({
  id: "example.repeat",
  async setup(ctx) {
    const interval = Number(ctx.options.interval ?? 1000)

    await ctx.command.transform((commands) =>
      commands.add({
        name: "repeat",
        description: "Send a prompt three times",
        async execute({ sessionID, prompt }, { signal }) {
          for (let round = 1; round <= 3; round++) {
            if (round > 1) await setTimeout(interval, undefined, { signal })
            await ctx.session.prompt({ sessionID, text: prompt.text })
            await ctx.session.wait({ sessionID })
          }
        },
      }),
    )

    await ctx.session.hook("interrupt", ({ sessionID, intent }) => ctx.storage.set(`stopped/${sessionID}`, intent))
  },
})
