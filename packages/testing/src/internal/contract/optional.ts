/** The smaller optional services. */
import assert from "node:assert/strict"
import { Backend } from "@acp-lifetime/core"
import { type Check, check, only, refusal, say, service } from "./probe.ts"

export const optionalChecks: ReadonlyArray<Check> = [
  check(
    "the list has the latest session first, and no removed one",
    function* ({ backend, driver, start }) {
      const sessions = yield* service(Backend.BackendSessions)
      const { directory } = driver
      const first = yield* start(say("one"))
      const second = yield* backend.create({ directory })
      const removed = yield* backend.create({ directory })
      yield* backend.remove(removed.id)
      yield* first.turn("apple")
      const listed: Array<Backend.SessionInfo> = []
      let cursor: string | undefined
      do {
        const page = yield* sessions.list({ directory, cursor })
        listed.push(...page.sessions)
        cursor = page.cursor
      } while (cursor !== undefined)
      const ours = listed.map(({ id }) => id).filter((id) => [first.id, second.id, removed.id].includes(id))
      assert.deepEqual(ours, [first.id, second.id])
      assert.ok(listed.every((session) => session.directory === directory))
    },
    "sessions",
  ),

  check(
    "a command's inputs carry its turn id in snapshots",
    function* ({ driver, start }) {
      const commands = yield* service(Backend.BackendCommands)
      const name = driver.command
      assert.ok(name, 'The "commands" ability needs `command` in the driver.')
      const session = yield* start(say("one"))
      assert.ok((yield* commands.list(session.info)).some((command) => command.name === name))
      yield* commands.run(session.info, { name, text: `apple ${session.marker}`, attachments: [], turnId: "turn" })
      yield* session.rest
      assert.match((yield* session.requests)[0] ?? "", /apple/)
      assert.deepEqual(
        only((yield* session.snapshot()).events, "InputAdmitted").map((input) => input.turnId),
        ["turn"],
      )
    },
    "commands",
  ),

  check(
    "an unknown command is not found, and a fence lets the host's next input through",
    function* ({ start }) {
      const commands = yield* service(Backend.BackendCommands)
      const session = yield* start(say("one"))
      const unknown = { name: "no-such-command", text: "", attachments: [], turnId: "turn" }
      assert.equal(yield* refusal(commands.run(session.info, unknown)), "not-found")
      yield* commands.announce(session.info, { intent: "cancel", fence: true })
      yield* session.turn("apple")
      assert.deepEqual((yield* session.seen("CycleEnded")).outcome, { _tag: "Completed" })
    },
    "commands",
  ),

  check(
    "an option keeps the value that it is set to, and refuses one that it lacks",
    function* ({ start }) {
      const options = yield* service(Backend.BackendOptions)
      const { info } = yield* start()
      const all = yield* options.get(info)
      const option = all.find(({ choices }) => choices.length > 1)
      const other = option?.choices.find((choice) => choice.value !== option.value)
      assert.ok(option && other, "No option has two choices.")
      for (const now of [yield* options.set(info, option.id, other.value), yield* options.get(info)])
        assert.equal(now.find(({ id }) => id === option.id)?.value, other.value)
      assert.equal(yield* refusal(options.set(info, option.id, "no-such-value")), "invalid")
      assert.equal(yield* refusal(options.set(info, "no-such-option", other.value)), "invalid")
    },
    "options",
  ),

  check(
    "usage can be read after a turn",
    function* ({ start }) {
      const usage = yield* service(Backend.BackendUsage)
      const session = yield* start(say("one"))
      yield* session.turn("apple")
      const { contextSize = 1, cost = 0 } = yield* usage.read(session.info)
      assert.ok(contextSize > 0 && cost >= 0)
    },
    "usage",
  ),

  check(
    "attaching replaces a session's further directories",
    function* ({ driver, start }) {
      const workspace = yield* service(Backend.BackendWorkspace)
      const session = yield* start()
      for (const additionalDirectories of [[`${driver.directory}-more`], []]) {
        const { session: info } = yield* session.snapshot()
        yield* workspace.attach(info, { mcpServers: [], additionalDirectories })
        assert.deepEqual((yield* session.snapshot()).session.additionalDirectories ?? [], additionalDirectories)
      }
    },
    "workspace",
  ),

  check(
    "a tool that the backend does not know still has a view",
    function* ({ driver }) {
      const tools = yield* service(Backend.BackendTools)
      const call = { name: "no-such-tool", directory: driver.directory, input: { path: 1 } }
      assert.notEqual(tools.view(call).title, "")
      assert.deepEqual(tools.view(call), tools.view(call))
    },
    "tools",
  ),
]
