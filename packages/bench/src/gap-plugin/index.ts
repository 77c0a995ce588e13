/** `/gap` runs one cycle, and then waits for its signal. It tells the benchmark of both moments over a socket. */
import { once } from "node:events"
import { connect } from "node:net"
import { withLifetime } from "acp-lifetime/plugin"

export default withLifetime({
  id: "bench.gap",
  async setup(ctx) {
    const benchmark = connect({ host: "127.0.0.1", port: Number(ctx.options.port), noDelay: true })
    await ctx.command.transform((commands) =>
      commands.add({
        name: "gap",
        async execute({ sessionID, prompt }, { signal }) {
          signal.addEventListener("abort", () => benchmark.write("aborted"))
          await ctx.session.prompt({ sessionID, text: prompt.text })
          await ctx.session.wait({ sessionID })
          benchmark.write("waiting")
          await once(signal, "abort")
        },
      }),
    )
  },
})
