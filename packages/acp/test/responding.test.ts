/** Registered commands that answer at once, and those that give way to another of the same name. */
import type { CommandExecutor } from "@acp-lifetime/core"
import { expect } from "@effect/vitest"
import { Effect } from "effect"
import { endTurn, open, scenario } from "./host.ts"

const ping: CommandExecutor.Command = {
  name: "ping",
  fallback: true,
  execute: () => Effect.die("It must not run as a turn"),
  respond: ({ text }) => Effect.succeed(`[pong ${text}]`),
}

scenario("a command that responds is answered past a running turn, as a prompt or as a steer", function* () {
  const { client, id, commands, busy, steer, inputs } = yield* open()
  yield* commands.register(ping)
  const running = yield* busy()
  expect(yield* client.prompt(id, " /Ping  one ")).toEqual(endTurn)
  yield* steer("/ping two")
  expect(client.text(id)).toBe("working[pong one]\n\n[pong two]\n\n")
  expect(running.answered()).toBe(false)
  yield* running.finish
  yield* running.response
  expect(yield* inputs).toEqual([["working"]])
})

scenario("a fallback gives way to the host's command, whichever was registered first", function* () {
  const { client, id, commands } = yield* open()
  const ran: Array<string> = []
  yield* commands.register({ name: "ping", execute: () => void ran.push("earlier") })
  yield* commands.register(ping)
  yield* commands.register({ ...ping, name: "pong" })
  yield* commands.register({ name: "pong", execute: () => void ran.push("later") })
  yield* client.prompt(id, "/ping")
  yield* client.prompt(id, "/pong")
  expect([ran, client.text(id)]).toEqual([["earlier", "later"], ""])
})
