/** The connection to an agent that was started, and has ended, before anything read its output. */
import { expect, it } from "@effect/vitest"
import { Deferred, Effect } from "effect"
import * as AgentProcess from "../src/AgentProcess.ts"
import { connect } from "../src/internal/process/connection.ts"
import { wait } from "./support.ts"

it.effect.each(["Usage: x\n", "Usage: x"])("keeps the output %j of an agent that has exited already", (output) =>
  Effect.gen(function* () {
    const args = ["-e", "process.stdout.write(process.argv[1])", output]
    const agent = AgentProcess.start({ command: process.execPath, args })
    yield* wait(agent.ended)
    const connection = yield* connect("The agent", agent, { onNotification() {}, async onRequest() {} })
    expect(yield* Deferred.await(connection.ended)).toMatchObject({ message: "The agent exited with code 0." })
    expect(yield* Deferred.isDone(connection.firstJunk)).toBe(true)
    expect(yield* Deferred.await(connection.firstJunk)).toBe('"Usage: x"')
  }),
)
