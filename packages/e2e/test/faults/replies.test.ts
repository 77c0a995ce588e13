import { once } from "node:events"
import { type AddressInfo, createConnection, createServer } from "node:net"
import { describe, expect, it } from "vitest"
import { Latch } from "../../src/index.ts"
import { heard, writePlugin } from "./plugin.ts"
import {
  connect,
  expectWorking,
  first,
  lastTurnId,
  question,
  shell,
  shown,
  startHeld,
  steer,
  useRig,
} from "./support.ts"

const rig = useRig(writePlugin)

const count = (text: string, part: string): number => text.split(part).length - 1

function loseReply(route: RegExp, after?: Promise<unknown>): Promise<void> {
  const held = rig.proxy.hold(route, "reply")
  return Promise.all([held.reached, after]).then(() => held.cut())
}

describe("an idle socket", () => {
  it("is closed by the agent, before the server would close it under a request", async () => {
    const firstToClose = Promise.withResolvers<string>()
    await using relay = createServer((agent) => {
      const server = createConnection(Number(new URL(rig.server.url).port), "127.0.0.1")
      for (const [name, from, to] of [
        ["agent", agent, server],
        ["server", server, agent],
      ] as const) {
        from
          .on("end", () => firstToClose.resolve(name))
          .on("error", () => to.destroy())
          .pipe(to)
      }
    })
    await once(relay.listen(0, "127.0.0.1"), "listening")
    await using editor = await connect(rig.sandbox, {
      url: `http://127.0.0.1:${(relay.address() as AddressInfo).port}`,
    })
    await editor.newSession()
    expect(await firstToClose.promise).toBe("agent")
  })

  it.each([
    ["a read", /GET \/api\/session\/ses_\w+$/],
    ["a write that is safe to repeat", /POST .*\/agent$/],
  ])("that is reset under %s costs nothing", async (_, route) => {
    const sessionId = await rig.session()
    const reset = rig.proxy.hold(route, "request")
    reset.cut()
    await rig.editor.request("session/set_mode", { sessionId, modeId: "plan" })
    await reset.reached
    expect(await rig.server.api("GET", `/api/session/${sessionId}`)).toMatchObject({ data: { agent: "plan" } })
  })
})

describe("a prompt", () => {
  it.each(["at once", "after its turn", "every time"])("whose reply is lost %s runs once", async (when) => {
    const { editor, model, proxy } = rig
    const sessionId = await rig.session()
    const ended = when === "after its turn" && rig.events.waitFor(first("session.execution.succeeded", sessionId))
    const lost = when === "every time" ? proxy.drop(/\/prompt$/, "reply") : loseReply(/\/prompt$/, ended || undefined)
    const script = model.script(["Once."])
    expect(await editor.prompt(sessionId, script.marker)).toMatchObject({ stopReason: "end_turn" })
    await lost
    proxy.heal()
    expect(count(await expectWorking(editor, model, sessionId), script.marker)).toBe(1)
    expect(shown(editor, sessionId)).toEqual(["message: Once.", "message: Still here."])
  })

  it("whose reply is lost after its turn failed still fails", async () => {
    const sessionId = await rig.session()
    void loseReply(/\/prompt$/, rig.events.waitFor(first("session.execution.failed", sessionId)))
    const script = rig.model.script([{ status: 402 }])
    await expect(rig.editor.prompt(sessionId, script.marker)).rejects.toThrow("Scripted failure 402")
    await expectWorking(rig.editor, rig.model, sessionId)
    expect(script.requests).toHaveLength(1)
  })

  it("that never reaches the server fails, and is not sent later", async () => {
    const sessionId = await rig.session()
    rig.proxy.drop(/\/prompt$/, "request")
    await expect(rig.editor.prompt(sessionId, "Never arrived")).rejects.toThrow("The connection to OpenCode was lost")
    rig.proxy.heal()
    expect(await expectWorking(rig.editor, rig.model, sessionId)).not.toContain("Never arrived")
  })

  it("that is cancelled before its lost reply is stopped, and not started again", async () => {
    const sessionId = await rig.session()
    const held = rig.proxy.hold(/\/prompt$/, "reply")
    const { response, request } = await startHeld(rig.editor, rig.model, sessionId)
    rig.editor.cancel(sessionId)
    expect(await request.outcome).toBe("aborted")
    const requests = rig.model.requests.length
    held.cut()
    expect(await response).toMatchObject({ stopReason: "cancelled" })
    await expectWorking(rig.editor, rig.model, sessionId)
    expect(rig.model.requests).toHaveLength(requests + 1)
  })
})

it("delivers a steer whose reply is lost once", async () => {
  const { editor, model } = rig
  const hold = new Latch()
  const script = model.script([["First.", { hold }], "Steered."])
  const sessionId = await rig.session()
  const opener = rig.proxy.hold(/\/prompt$/, "reply")
  const response = editor.prompt(sessionId, script.marker)
  await Promise.all([opener.reached, editor.waitForText(sessionId, "First.")])
  opener.release()
  const lost = loseReply(/\/prompt$/)
  expect(await steer(editor, sessionId, "Turn left")).toEqual({ outcome: "injected" })
  await lost
  hold.open()
  expect(await response).toMatchObject({ stopReason: "end_turn" })
  expect(count(await expectWorking(editor, model, sessionId), "Turn left")).toBe(1)
})

it.each([
  { what: "reply", always: false },
  { what: "reply", always: true },
  { what: "request", always: false },
] as const)(
  "stops a turn, and not the next, when the $what of an interrupt is lost (always: $always)",
  async ({ what, always }) => {
    const { editor, model, proxy } = rig
    const sessionId = await rig.session()
    const { response, request } = await startHeld(editor, model, sessionId)
    // The plugins would interrupt the cycle themselves, so their call is lost too.
    for (const route of [/rpc\/.*\/interrupt$/, /session\/.*\/interrupt$/]) {
      if (always) proxy.drop(route, what)
      else proxy.hold(route, what).cut()
    }
    editor.cancel(sessionId)
    expect(await response).toMatchObject({ stopReason: "cancelled" })
    expect(await request.outcome).toBe("aborted")
    await expectWorking(editor, model, sessionId)
  },
)

it.each([
  { call: shell("echo hi"), method: "session/request_permission" },
  { call: question, method: "elicitation/create" },
])("sends one $method when the reply to its answer is lost", async ({ call, method }) => {
  const sessionId = await rig.session()
  const lost = loseReply(/\/reply$/)
  const response = await rig.editor.prompt(sessionId, rig.model.script([call, "Done."]).marker)
  await lost
  expect(response).toMatchObject({ stopReason: "end_turn" })
  expect(shown(rig.editor, sessionId).slice(2)).toEqual([method, `${call.tool}: completed`, "message: Done."])
})

it("fails a command whose reply is lost, once its cycles are shown, and does not run it again", async () => {
  const sessionId = await rig.session()
  const script = rig.model.script(["First.", "Second.", "Third."])
  void loseReply(/POST .*\/command$/)
  await expect(rig.editor.prompt(sessionId, `/thrice ${script.marker}`)).rejects.toThrow(
    "connection to OpenCode was lost",
  )
  expect(shown(rig.editor, sessionId)).toEqual(["message: First.", "message: Second.", "message: Third."])
  await expectWorking(rig.editor, rig.model, sessionId)
  expect([script.requests.length, heard(rig.sandbox, sessionId)]).toEqual([3, []])
})

describe("a rollback", () => {
  /** Removes the second of two turns, and returns what the client is told and what the model then sees. */
  async function cut(by: "undo" | "rewind", fault: () => unknown): Promise<{ told: string; seen: string }> {
    const { editor, model } = rig
    const sessionId = await rig.session()
    for (const text of ["Kept.", "Undone."]) await editor.prompt(sessionId, model.script([text]).marker)
    const cursorId = await lastTurnId(rig.server, sessionId)
    fault()
    const told = await (by === "undo"
      ? editor.prompt(sessionId, "/undo").then(() => shown(editor, sessionId).at(-1) ?? "")
      : editor.request("_session/rewind", { sessionId, cursorId }).then(JSON.stringify, String))
    rig.proxy.heal()
    return { told, seen: await expectWorking(editor, model, sessionId) }
  }

  it.each([
    { by: "undo", step: "stage", what: "reply", error: "Could not undo" },
    { by: "rewind", step: "commit", what: "request", error: "RpcError" },
  ] as const)(
    "changes nothing when the $what of its $step is lost, and its clear too",
    async ({ by, step, what, error }) => {
      const { told, seen } = await cut(by, () => {
        rig.proxy.drop(new RegExp(`revert/${step}`), what)
        rig.proxy.drop(/DELETE .*\/revert$/, "request")
      })
      expect(told).toContain(error)
      expect([count(seen, "Kept."), count(seen, "Undone.")]).toEqual([1, 1])
    },
  )

  it("is reported as done when the reply to its commit is lost", async () => {
    const { told, seen } = await cut("rewind", () => rig.proxy.drop(/revert\/commit/, "reply"))
    expect(told).toContain('"rewound":true')
    expect([count(seen, "Kept."), count(seen, "Undone.")]).toEqual([1, 0])
  })
})
