/** `acp-lifetime doctor -- COMMAND`: starts the agent as `wrap` would, and reports what it can do. */
import { AcpBackend, type AgentProcess } from "@acp-lifetime/wrap"
import { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import { type Finding, firstPrompt, locate, printReport, type Report } from "./report.ts"
import { historyDirectory } from "../wrap/historyDirectory.ts"

const either = (subject: string, hasIt: boolean, ifSo: string, ifNot: string): Finding =>
  hasIt ? { status: "ok", subject, text: ifSo } : { status: "note", subject, text: ifNot }

const describe = ({ name, version, steers, reopens, forks, cuts }: AcpBackend.Abilities): ReadonlyArray<Finding> => [
  {
    status: "ok",
    subject: "agent",
    text: `${[name ?? "An agent with no name", version].join(" ").trim()} speaks ACP 1.`,
  },
  either(
    "steer",
    steers,
    "You can add a message while the agent works.",
    "A message that you add waits until the agent has answered.",
  ),
  either(
    "restart",
    reopens,
    "After a crash, the agent takes a session up again.",
    "The agent cannot load a session, so after a crash its model is retold the messages as text.",
  ),
  either(
    "fork",
    cuts,
    "You can copy a session at any turn, and take turns back.",
    forks
      ? "You can copy a whole session, but not take turns back."
      : "You can neither copy a session nor take turns back.",
  ),
]

const checkAgent = Effect.fnUntraced(function* ({ add }: Report) {
  const failure = (subject: string) => (error: Backend.BackendError) => {
    const remedy = error.reason === "auth" ? " Log in with the agent's own command, or from the editor." : ""
    return add({ status: "FAIL", subject, text: error.message + remedy })
  }
  const abilities = yield* Effect.tapError((yield* AcpBackend.Agent).abilities, failure("agent"))
  yield* Effect.forEach(describe(abilities), add)
  const backend = yield* Backend.Backend
  const directory = process.cwd()
  const opened = Effect.timeoutOrElse(backend.create({ directory }), {
    duration: "60 seconds",
    orElse: () =>
      new Backend.BackendError({ reason: "uncertain", message: "The agent has opened no session in 60 s." }),
  })
  const { id } = yield* Effect.tapError(opened, failure("session"))
  yield* add({ status: "ok", subject: "session", text: `It has opened a session in ${directory}.` })
  yield* Effect.timeout(backend.remove(id), "10 seconds")
})

const checkHistory: Effect.Effect<Finding> = Effect.match(historyDirectory, {
  onSuccess: (directory) => ({ status: "ok", subject: "history", text: `Sessions are kept in ${directory}.` }),
  onFailure: ({ message }) => ({ status: "FAIL", subject: "history", text: message }),
})

/** Prints the report, and returns whether all checks passed. */
export const examine = (launch: AgentProcess.Launch, persist: boolean): Effect.Effect<boolean> =>
  printReport(
    (report) =>
      checkAgent(report).pipe(
        Effect.provide(AcpBackend.layer(launch)),
        Effect.ignore,
        Effect.andThen(Effect.flatMap(checkHistory, report.add)),
      ),
    {
      firstRun: [firstPrompt, "--", launch.command, ...(launch.args ?? [])],
      args: ["wrap", ...(persist ? ["--persist"] : []), "--", locate(launch.command), ...(launch.args ?? [])],
    },
  )
