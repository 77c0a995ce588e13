/** Runs a command of several cycles, then cancels one that would never end. */
import { createHost } from "./Host.ts"

const host = createHost({
  reply: async (message, say) => say(message.toUpperCase()),
  commands: {
    each: async (text, send) => {
      for (const word of text.split(" ")) if (!(await send(word))) return
    },
    forever: async (text, send) => {
      while (await send(text));
    },
  },
})

const chat = await host.open(process.cwd(), console.log)
console.log(await chat.command("each", "one two three"))

const other = await host.open(process.cwd(), () => void other.cancel())
console.log(await other.command("forever", "again"))

await host.close()
