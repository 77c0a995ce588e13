import { ScriptedBackend } from "@acp-lifetime/testing"
import { describe, expect, it } from "vitest"
import { embed } from "../src/index.ts"
import { directory, guardedTool, messagesOf, run, startHost, watchUntil } from "./support.ts"

describe.each(["embed", "connect"])("a client from %s", (way) => {
  async function start() {
    const host = await startHost()
    const client = way === "embed" ? host.embedded : await host.join()
    return { ...host, client, session: await client.create({ directory }) }
  }

  it("prompts, lists, opens and watches", async () => {
    const { backend, client, session } = await start()
    await run(backend.reply(["Hel", "lo"]))
    expect(await session.prompt("Hi")).toMatchObject({ outcome: { _tag: "Completed" }, reply: "Hello" })
    expect(await client.list()).toMatchObject([{ id: session.id, directory, state: "idle" }])
    expect(messagesOf(await watchUntil(await client.open(session.id), () => true))).toEqual(["Hello"])
  })

  it("answers a request that it finds in the transcript", async () => {
    const { backend, session } = await start()
    await run(backend.reply([guardedTool], "Removed"))
    const result = session.prompt("Clean up")
    const { requests } = await watchUntil(session, (transcript) => transcript.requests.length)
    expect(await session.answer(requests[0]!.requestId, "once")).toBe("Answered")
    expect((await result).reply).toBe("Removed")
  })

  it("answers calls while a watcher is busy, and then gives it the latest transcript", async () => {
    const { backend, session } = await start()
    await run(backend.reply(...Array.from({ length: 20 }, () => ["a", "b"])))
    const seen: Array<number> = []
    for await (const { turns } of session.watch()) {
      seen.push(turns.filter(({ outcome }) => outcome).length)
      if (seen.length === 1) for (let count = 0; count < 20; count++) await session.prompt("More")
      if (seen.at(-1) === 20) break
    }
    expect(seen[1]).toBeGreaterThan(10)
  })

  it("steers, edits the queue and stops", async () => {
    const { backend, session } = await start()
    const gate = ScriptedBackend.gate()
    await run(backend.reply([gate.wait]))
    const [first, second, third] = await Promise.all(["1", "2", "3"].map(session.submit))
    await run(gate.reached)
    expect(await session.steer("Faster")).toEqual({ _tag: "Injected", turnId: first!.turnId })
    await session.queue.edit(third!.turnId, "three")
    await session.queue.move(third!.turnId, 0)
    expect((await session.queue.list()).map(({ request }) => request.content)).toEqual(["three", "2"])
    await second!.cancel()
    expect((await second!.result).outcome).toMatchObject({ intent: "request-cancel" })
    await session.stop()
    expect((await first!.result).outcome).toMatchObject({ _tag: "Stopped", intent: "cancel" })
    expect(await session.state()).toEqual({ _tag: "Idle" })
  })

  it("sends typed commands, forks and rolls back", async () => {
    const { session } = await start()
    expect(await session.commands.list()).toContainEqual(expect.objectContaining({ name: "budget" }))
    expect(await session.send("/loop")).toMatchObject({ _tag: "Answered", text: expect.stringContaining("No loop") })
    const { turnId } = await session.prompt("One")
    const fork = await session.fork()
    expect((await session.rollback({ last: 1 })).turnIds).toEqual([turnId])
    expect(messagesOf(await watchUntil(fork, () => true))).toEqual(["ok"])
  })

  it("runs a message id once", async () => {
    const { backend, session } = await start()
    const message = { content: "Hi", messageId: "mine" }
    const results = await Promise.all([session.prompt(message), session.prompt(message)])
    expect(results.map(({ turnId }) => turnId)).toEqual(["mine", "mine"])
    expect(await run(backend.requests)).toHaveLength(1)
  })

  it("names the cause of a failure", async () => {
    const { client } = await start()
    await expect(client.open("nobody")).rejects.toMatchObject({ name: "ClientError", reason: "not-found" })
    await expect(client.create({ directory, caps: ["2 euros"] })).rejects.toThrow(/dollars/)
    await expect(client.create({ directory, alow: "read" } as never)).rejects.toThrow(/alow/)
    await expect(client.create({ directory, allow: "none" as never })).rejects.toThrow(/allow/)
  })

  it("ends a watch on its signal, and ends all that waits when it is closed", async () => {
    const { backend, client, session } = await start()
    const controller = new AbortController()
    for await (const _ of session.watch(controller)) controller.abort()

    const gate = ScriptedBackend.gate()
    await run(backend.reply([gate.wait]))
    const { result } = await session.submit("Wait")
    for await (const _ of session.watch()) await client.close()
    await expect(result).rejects.toMatchObject({ reason: "closed" })
    await expect(client.list()).rejects.toMatchObject({ reason: "closed" })
  })
})

it("says what an agent is, and that its program is missing", async () => {
  await using client = await embed()
  await expect(client.create({ agent: "gemini --acp", directory: "." })).rejects.toThrow(/as an array/)
  await expect(client.create({ agent: ["no-such-agent"], directory: "." })).rejects.toThrow(/was not found/)
})
