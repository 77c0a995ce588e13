/**
 * Lets one ACP client reach sessions on several agents. The client's own agent gets all its messages, except those about a
 * session that is on another. For such a session the router opens a second connection in memory, so each connection has
 * one agent and that agent's own `SessionSource`. Nothing here depends on the version of ACP.
 */
import { Outlet, toRequestError } from "@acp-lifetime/acp/Frames"
import { type AgentError, ProtocolError } from "@acp-lifetime/acp/SessionSource"
import { at, fieldsOf, stringAt } from "@acp-lifetime/shared/json"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Fiber from "effect/Fiber"
import * as FiberSet from "effect/FiberSet"
import * as Scope from "effect/Scope"

/** An agent that a connection can be made to. */
export interface Target {
  readonly key: string
  readonly serve: (stream: Acp.Stream) => Effect.Effect<void, AgentError>
}

/** A request about a session that the client need not have open. */
export interface Request {
  readonly action: "open" | "fork" | "rewind" | "delete"
  readonly sessionId: string
  readonly cwd: string | undefined
}

/** Chooses the agent for a request. The scope lasts until the request has been answered. */
export type Route = (request: Request) => Effect.Effect<Target, AgentError, Scope.Scope>

/** Gives the agent that is to be the client's own from this message on, if that changes. It is asked until the client has a session. */
export type Move = (message: Acp.AnyMessage) => Target | undefined

const actions = new Map<unknown, Request["action"]>([
  ["session/load", "open"],
  ["session/resume", "open"],
  ["session/fork", "fork"],
  ["_session/rewind", "rewind"],
  ["session/delete", "delete"],
])

const withdrawal = "$/cancel_request"
/** The router's own `initialize` has this id. Nothing else is sent on that connection until it has been answered. */
const initializeId = "initialize"
/** A client that leaves right after a delete is given this long for the request to reach its agent. */
const lastRequestsDeadline = "1 second"

type Message = Acp.AnyMessage

const isResponse = (message: Message): boolean => at(message, "method") === undefined
const sessionIdOf = (message: Message): string | undefined => stringAt(message, "params", "sessionId")

/** The messages that one connection has yet to read. */
class Input {
  readonly readable: ReadableStream<Message>
  #controller: ReadableStreamDefaultController<Message> | undefined

  constructor() {
    this.readable = new ReadableStream({
      start: (controller) => void (this.#controller = controller),
      cancel: () => void (this.#controller = undefined),
    })
  }

  send(message: Message): void {
    this.#controller?.enqueue(message)
  }

  close(): void {
    this.#controller?.close()
    this.#controller = undefined
  }
}

/** A connection to an agent other than the client's own. */
interface Further {
  readonly key: string
  readonly input: Input
  readonly initialized: Deferred.Deferred<void, AgentError>
  /** The sessions that the client has open here. */
  readonly open: Set<string>
  /** Every session that this agent has named to the client, which includes subagents. */
  readonly named: Set<string>
  /** The connection ends when it has no open session and no unanswered request. */
  unanswered: number
}

/** Serves the client until its stream ends. */
export const serveRouted = Effect.fnUntraced(function* (client: Acp.Stream, own: Target, route: Route, move: Move) {
  const scope = yield* Effect.scope
  const reader = client.readable.getReader()
  yield* Effect.addFinalizer(() => Effect.sync(() => void reader.cancel().catch(() => {})))
  const connections = yield* FiberSet.make<void>()
  const runConnection = yield* FiberSet.runtime(connections)()
  const tasks = yield* FiberSet.make<void>()
  const run = yield* FiberSet.runtime(tasks)()

  const ownInput = new Input()
  const further = new Map<string, Further>()
  /** What to do when each of the client's requests has been answered, by the request's id. */
  const onAnswer = new Map<unknown, (response: Message) => void>()
  /** The further connections' requests to the client, by the ids that the client was given. */
  const asked = new Map<unknown, { readonly from: Further; readonly id: unknown }>()
  /** The messages about a session that wait behind a request whose agent is being chosen. */
  const waiting = new Map<string, { readonly requestId: unknown; readonly messages: Array<Message> }>()
  let initialize: Message | undefined
  let connectionCount = 0
  /** The connection that has taken the place of the first, and the messages that wait until it is ready. */
  let moved: Further | undefined
  let behindMove: Array<Message> | undefined
  /** How many of the client's messages may have given it a session. */
  let sessionMessages = 0
  const toOwn = (message: Message): void => (moved?.input ?? ownInput).send(message)

  const write = (message: Message): Promise<void> => {
    const writer = client.writable.getWriter()
    const written = writer.write(message)
    writer.releaseLock()
    if (onAnswer.size > 0 && isResponse(message)) {
      const id = at(message, "id")
      onAnswer.get(id)?.(message)
      onAnswer.delete(id)
    }
    return written
  }

  const refuse = (request: Message, error: AgentError): void => {
    if (isResponse(request) || at(request, "id") === undefined) return
    const { code, message, data } = toRequestError(error)
    write({ jsonrpc: "2.0", id: at(request, "id"), error: { code, message, data } } as Message).catch(() => {})
  }

  /** The ids of two connections' requests may be equal, so the client gets those of a further one with a prefix. */
  const fromFurther = (from: Further, prefix: string, message: Message): Promise<void> | void => {
    const id = at(message, "id")
    if (isResponse(message) && id === initializeId && !Deferred.isDoneUnsafe(from.initialized)) {
      const error = at(message, "error") as { code: number; message: string; data: unknown } | undefined
      return void Deferred.doneUnsafe(from.initialized, error ? Effect.fail(new ProtocolError(error)) : Effect.void)
    }
    if (isResponse(message)) return write(message)
    const sessionId = sessionIdOf(message)
    if (sessionId !== undefined) from.named.add(sessionId)
    if (at(message, "method") === withdrawal) {
      const params = fieldsOf(at(message, "params"))
      return write({
        ...message,
        params: { ...params, requestId: prefix + JSON.stringify(params.requestId) },
      } as Message)
    }
    if (id === undefined) return write(message)
    asked.set(prefix + JSON.stringify(id), { from, id })
    return write({ ...message, id: prefix + JSON.stringify(id) } as Message)
  }

  const connect = ({ key, serve }: Target): Further => {
    const prefix = `agent-${++connectionCount}-`
    const initialized = Deferred.makeUnsafe<void, AgentError>()
    const made: Further = { key, input: new Input(), initialized, open: new Set(), named: new Set(), unanswered: 0 }
    further.set(key, made)
    const writable = new Outlet<Message>((message) => fromFurther(made, prefix, message))
    runConnection(
      Effect.catch(serve({ readable: made.input.readable, writable }), (error) =>
        Effect.asVoid(Deferred.fail(initialized, error)),
      ),
    )
    if (initialize) made.input.send({ ...initialize, id: initializeId } as Message)
    else Deferred.doneUnsafe(initialized, Effect.void)
    return made
  }

  const answered = (connection: Further): void => {
    if (--connection.unanswered > 0 || connection.open.size > 0) return
    further.delete(connection.key)
    connection.input.close()
  }

  /** Sends a request to the agent that `route` chooses. */
  const sendRouted = Effect.fnUntraced(function* (message: Message, request: Request) {
    const untilAnswered = yield* Scope.fork(scope)
    let onSuccess = (_result: unknown): void => {}
    onAnswer.set(at(message, "id"), (response) => {
      if (at(response, "error") === undefined) onSuccess(at(response, "result"))
      run(Scope.close(untilAnswered, Exit.void))
    })
    const target = yield* Scope.provide(route(request), untilAnswered)
    if (moved ? target.key === moved.key : target.key === own.key) {
      if (request.action === "open") for (const { named } of further.values()) named.delete(request.sessionId)
      return toOwn(message)
    }
    const connection = further.get(target.key) ?? connect(target)
    connection.unanswered += 1
    yield* Scope.addFinalizer(
      untilAnswered,
      Effect.sync(() => answered(connection)),
    )
    yield* Deferred.await(connection.initialized)
    onSuccess = (result) => {
      if (request.action === "delete") connection.open.delete(request.sessionId)
      else if (request.action !== "rewind") connection.open.add(stringAt(result, "sessionId") ?? request.sessionId)
    }
    if (request.action === "open") connection.named.add(request.sessionId)
    connection.input.send(message)
  })

  const connectionOf = (sessionId: string): Further | undefined =>
    [...further.values()].find(({ open, named }) => open.has(sessionId) || named.has(sessionId))

  const dispatchAbout = (sessionId: string, message: Message): void => {
    const id = at(message, "id")
    const method = at(message, "method")
    const action = id === undefined ? undefined : actions.get(method)
    if (action) {
      const messages: Array<Message> = []
      waiting.set(sessionId, { requestId: id, messages })
      const sent = sendRouted(message, { action, sessionId, cwd: stringAt(message, "params", "cwd") }).pipe(
        Effect.catchDefect((defect) => Effect.andThen(Effect.logError("A request failed", defect), internalError)),
        Effect.catch((error) => Effect.sync(() => refuse(message, error))),
      )
      return void run(
        Effect.map(sent, () => {
          waiting.delete(sessionId)
          messages.forEach(dispatch)
        }),
      )
    }
    const connection = connectionOf(sessionId)
    if (connection && id !== undefined) {
      connection.unanswered += 1
      onAnswer.set(id, () => {
        if (method === "session/close") for (const each of [connection.open, connection.named]) each.delete(sessionId)
        answered(connection)
      })
    }
    if (connection) connection.input.send(message)
    else toOwn(message)
  }

  /** The first connection stays open, so that the requests which it has yet to answer are not lost. */
  const moveTo = (target: Target, message: Message): void => {
    const connection = connect(target)
    const messages: Array<Message> = (behindMove = [])
    const onSuccess = (): void => {
      // This keeps the connection for as long as the client.
      connection.unanswered += 1
      moved = connection
      toOwn(message)
    }
    const onFailure = (error: AgentError): void => {
      further.delete(connection.key)
      connection.input.close()
      refuse(message, error)
    }
    run(
      Effect.map(Effect.match(Deferred.await(connection.initialized), { onSuccess, onFailure }), () => {
        behindMove = undefined
        messages.forEach(dispatch)
      }),
    )
  }

  function dispatch(message: Message): void {
    if (behindMove && !isResponse(message)) return void behindMove.push(message)
    const sessionId = sessionIdOf(message)
    if (sessionId !== undefined) {
      sessionMessages += 1
      const behind = waiting.get(sessionId)
      return behind ? void behind.messages.push(message) : dispatchAbout(sessionId, message)
    }
    const method = at(message, "method")
    if (method === "initialize") initialize = message
    if (method === "session/new") {
      sessionMessages += 1
      onAnswer.set(at(message, "id"), (response) => void (sessionMessages -= Number(!!at(response, "error"))))
    }
    const target = sessionMessages === 0 && !moved ? move(message) : undefined
    if (target) return moveTo(target, message)
    if (method === withdrawal) {
      const id = at(message, "params", "requestId")
      const behind = [...waiting.values()].find(
        ({ requestId, messages }) => requestId === id || messages.some((each) => at(each, "id") === id),
      )
      if (behind) return void behind.messages.push(message)
      for (const { input } of further.values()) input.send(message)
    }
    if (!isResponse(message) && method !== withdrawal) return toOwn(message)
    const request = isResponse(message) ? asked.get(at(message, "id")) : undefined
    if (!request) return ownInput.send(message)
    asked.delete(at(message, "id"))
    request.from.input.send({ ...message, id: request.id } as Message)
  }

  const readAll = async (onMessage: (message: Message) => void, from = reader): Promise<void> => {
    for (let next = await from.read(); !next.done; next = await from.read()) onMessage(next.value)
  }

  const ownConnection = runConnection(
    Effect.catch(own.serve({ readable: ownInput.readable, writable: new Outlet(write) }), (error) =>
      // The agent could not be started, and each request gets the cause.
      Effect.promise(() => readAll((message) => refuse(message, error), ownInput.readable.getReader())),
    ),
  )
  yield* Effect.raceFirst(Effect.ignore(Effect.tryPromise(() => readAll(dispatch))), Fiber.await(ownConnection))
  yield* Effect.timeoutOption(FiberSet.awaitEmpty(tasks), lastRequestsDeadline)
  yield* FiberSet.clear(tasks)
  for (const { input } of [{ input: ownInput }, ...further.values()]) input.close()
  yield* FiberSet.awaitEmpty(connections)
}, Effect.scoped)

const internalError = Effect.fail(new ProtocolError({ code: -32603, message: "Internal error", data: undefined }))
