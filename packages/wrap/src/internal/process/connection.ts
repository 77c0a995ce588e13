/**
 * The JSON-RPC connection to one agent process, through the SDK's client. Parameters and results pass unchanged in both
 * directions. The SDK handles `$/cancel_request` itself, so the receiver never gets that notification. `stdioStream.ts`
 * drops lines that are not JSON-RPC, and renames `session/update` to get it past the SDK. This file restores the name.
 */
import { stripVTControlCharacters } from "node:util"
import { Backend } from "@acp-lifetime/core"
import * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Data from "effect/Data"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import { constVoid } from "effect/Function"
import type { AgentProcess } from "../../AgentProcess.ts"
import { stringAt } from "@acp-lifetime/shared/json"
import { streamOf, updateMethod } from "./stdioStream.ts"
import { type OpenRequest, type OpenRequests, Origin } from "./origin.ts"

/** The JSON-RPC error with which the agent has answered. */
export class AgentRefused extends Data.TaggedError("AgentRefused")<{
  readonly code: number
  readonly message: string
  readonly data: unknown
}> {}

/** The agent has answered with an error, or cannot answer. */
export type CallError = AgentRefused | Backend.BackendError

/** Handles the agent's requests and notifications. */
export interface Receiver {
  readonly onNotification: (method: string, params: unknown) => void
  /** `signal` aborts if the agent withdraws the request, or dies. */
  readonly onRequest: (method: string, params: unknown, signal: AbortSignal, open: OpenRequests) => Promise<unknown>
}

/** A connection lasts as long as its process. */
export interface Connection {
  /** Interrupting the Effect withdraws the request. */
  readonly request: (method: string, params: unknown) => Effect.Effect<unknown, CallError>
  readonly notify: (method: string, params: unknown) => void
  /** Gives the first line of the agent's output that was no ACP. */
  readonly firstJunk: Deferred.Deferred<string>
  /** Gives the error that says how the agent has ended. */
  readonly ended: Deferred.Deferred<Backend.BackendError>
  /** False from the moment at which the agent is killed, or is found dead. */
  readonly isAlive: () => boolean
  /** `why` completes the sentence "The agent …". */
  readonly kill: (why: string) => void
  /** Closes the agent's input, and kills it if it has not exited soon. */
  readonly close: Effect.Effect<void>
}

const exitDeadline = "2 seconds"
const junkLinesLogged = 20

/** Makes an error for which an immediate retry would not help. */
export const failure = (message: string): Backend.BackendError =>
  new Backend.BackendError({ reason: "failed", message })

const reasons: Readonly<Record<number, Backend.BackendError["reason"]>> = {
  [-32000]: "auth",
  [-32002]: "not-found",
  [-32602]: "invalid",
}

/** The error as the port reports it. */
export const asBackendError = (error: CallError): Backend.BackendError =>
  error._tag === "BackendError"
    ? error
    : new Backend.BackendError({ reason: reasons[error.code] ?? "failed", message: error.message })

/** Connects to an agent's process. `name` is what error messages and logs call the agent. */
export const connect = Effect.fnUntraced(function* (
  name: string,
  agent: AgentProcess,
  receiver: Receiver,
): Effect.fn.Return<Connection> {
  const runFork = Effect.runForkWith(yield* Effect.context())
  const firstJunk = yield* Deferred.make<string>()
  const ended = yield* Deferred.make<Backend.BackendError>()
  let fate: string | undefined
  let junkLines = 0

  const kill = (why: string): void => {
    fate ??= why
    agent.kill()
  }

  const onJunk = (line: string): void => {
    if (junkLines++ >= junkLinesLogged) return
    const quoted = JSON.stringify(stripVTControlCharacters(line.slice(0, 200)))
    Deferred.doneUnsafe(firstJunk, Effect.succeed(quoted))
    runFork(Effect.logWarning(`${name} wrote a line that is no ACP: ${quoted}`))
  }

  const open = new Map<unknown, OpenRequest>()
  /** The SDK does not tell a request's id, but it writes requests in the order in which they were made. */
  const awaitingId: Array<(id: unknown) => void> = []
  const onSend = (message: Acp.AnyMessage): void => {
    if ("method" in message && "id" in message) awaitingId.shift()?.(message.id)
  }

  /** Settles once the SDK has written the latest request or notification, and therefore all earlier ones, or has failed to. */
  let written: Promise<unknown> = Promise.resolve()

  const send = (method: string, params: unknown, origin: Origin, cancellationSignal: AbortSignal): Promise<unknown> => {
    const hasId = new Promise<void>((resolve) =>
      awaitingId.push((id) => {
        open.set(id, { origin, agentSessionId: stringAt(params, "sessionId") })
        const forget = (): boolean => open.delete(id)
        queueMicrotask(() => void answer.then(forget, forget))
        resolve()
      }),
    )
    const answer = sdk.agent.request<unknown>(method, params, { cancellationSignal, stopWaitingOnCancel: true })
    written = Promise.race([hasId, answer]).catch(constVoid)
    return answer
  }

  const sdk = Acp.client()
    .onRequest("*", ({ method, params, signal }) => receiver.onRequest(method, params, signal, open))
    .onNotification("*", ({ method, params }) => {
      if (method === updateMethod) receiver.onNotification("session/update", params)
      else if (method !== "$/cancel_request") receiver.onNotification(method, params)
    })
    .connect(
      streamOf(agent, { onJunk, onOverlongLine: () => kill("was ended, as it wrote a line of over 32 MiB") }, onSend),
    )

  // The agent's output usually ends just before the agent exits, and the exit gives a better error message.
  agent.stdout.once("end", () =>
    runFork(
      Effect.delay(
        Effect.sync(() => kill("closed its output")),
        "1 second",
      ),
    ),
  )
  void agent.ended.then((how) => (fate ??= how))
  void sdk.closed
    .then(agent.kill)
    .then(() => agent.ended)
    .then(() => {
      const stderr = stripVTControlCharacters(agent.stderr())
      const message = `${name} ${fate}.${stderr && ` The end of its stderr:\n${stderr}`}`
      Deferred.doneUnsafe(ended, Effect.succeed(failure(message)))
    })

  return {
    firstJunk,
    ended,
    kill,
    isAlive: () => fate === undefined,
    notify: (method, params) => void (written = sdk.agent.notify(method, params).catch(constVoid)),
    request: (method, params) =>
      Origin.use((origin) =>
        Effect.tryPromise({
          try: (signal) => send(method, params, origin, signal),
          catch: (error) => (error instanceof Acp.RequestError ? error : undefined),
        }),
      ).pipe(
        Effect.catch((error): Effect.Effect<never, CallError> =>
          error
            ? Effect.fail(new AgentRefused({ code: error.code, message: error.message, data: error.data }))
            : Effect.flatMap(Deferred.await(ended), Effect.fail),
        ),
      ),
    close: Effect.gen(function* () {
      // A Cancel that was sent just now has to reach the agent before its input ends. A write never waits for the agent.
      yield* Effect.promise(() => written)
      agent.stdin.end()
      yield* Effect.timeoutOption(Effect.interruptible(Deferred.await(ended)), exitDeadline)
      kill("was shut down")
    }),
  }
})
