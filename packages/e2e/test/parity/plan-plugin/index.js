export default {
  id: "test.plan",
  async setup(ctx) {
    await ctx.tool.transform((tools) => {
      tools.add({
        name: "plan",
        description: "Publishes a plan",
        input: { type: "object", properties: { plan: {} } },
        options: { codemode: false },
        execute: async (input) => ({ content: "Published", metadata: { acp: input } }),
      })
    })
  },
}
