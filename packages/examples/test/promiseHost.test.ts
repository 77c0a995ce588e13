import { once } from "node:events"
import { Latch } from "@acp-lifetime/e2e"
import { expect, it } from "@effect/vitest"
import { createHost } from "../src/promise-host/Host.ts"
import { emptyDirectory, example, run } from "./support.ts"

/** A host whose model says a word and then waits for its signal. */
async function hanging() {
  const signals: Record<string, AbortSignal> = {}
  const spoke = new Latch()
  const host = createHost({
    reply: async (message, say, signal) => {
      if (message === "fail") throw new Error("No model")
      signals.reply = signal
      say("Hm")
      await once(signal, "abort")
    },
    commands: {
      work: async (text, send, signal) => {
        signals.command = signal
        await send(text)
      },
    },
  })
  const chat = await host.open("/project", () => spoke.open())
  const outcome = chat.command("work", "hard")
  await spoke.wait()
  return { host, chat, outcome, signals }
}

it("a Cancel aborts the command and the reply, and the chat goes on", async () => {
  const { host, chat, outcome, signals } = await hanging()
  await chat.cancel()
  expect(await outcome).toEqual({ _tag: "Stopped", intent: "cancel" })
  expect([signals.command?.reason.intent, signals.reply?.aborted]).toEqual(["cancel", true])
  expect(await chat.prompt("fail")).toMatchObject({ failure: { message: "No model" } })
  expect(await chat.command("nothing", "")).toMatchObject({ failure: { message: expect.stringContaining("nothing") } })
  await host.close()
})

it("closing the host is a disconnect", async () => {
  const { host, outcome, signals } = await hanging()
  await host.close()
  expect(await outcome).toEqual({ _tag: "Stopped", intent: "disconnect" })
  expect([signals.command?.reason.intent, signals.reply?.aborted]).toEqual(["disconnect", true])
})

it("runs as a program, which exits by itself", async () => {
  const lines: Array<string> = []
  const { exited } = run(example("promise-host", await emptyDirectory()), (line) => lines.push(line))
  expect((await exited).code).toBe(0)
  expect(lines).toEqual(["ONE", "TWO", "THREE", "{ _tag: 'Completed' }", "{ _tag: 'Stopped', intent: 'cancel' }"])
})
