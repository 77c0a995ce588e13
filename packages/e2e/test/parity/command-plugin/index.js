export default {
  id: "test.command",
  async setup(ctx) {
    await ctx.command.transform((commands) =>
      commands.add({
        name: "patient",
        async execute({ sessionID, prompt }) {
          await ctx.session.prompt({ sessionID, text: prompt.text })
          await ctx.session.wait({ sessionID })
        },
      }),
    )
  },
}
