/** Serves an editor on the agent of its launch, and decides which launch each session that it opens is on. */
import { AcpAgent } from "@acp-lifetime/acp"
import { checkOwner } from "@acp-lifetime/acp/Frames"
import { type Call, Provider, type SessionSource } from "@acp-lifetime/acp/SessionSource"
import { Backend, History, Limits, Sessions } from "@acp-lifetime/core"
import { type AgentServices, type Choice, CurrentChoice, keyOfChoice } from "@acp-lifetime/core/AgentChoice"
import { at, stringAt } from "@acp-lifetime/shared/json"
import { Budgets } from "@acp-lifetime/unattended"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import { kindOf } from "../launches/command.ts"
import { type Launch, realPath } from "../launches/launch.ts"
import type { Handover } from "./handover.ts"
import { noteOnVariables, withRemarkOnAttach } from "./otherVariables.ts"
import { type Move, type Request, type Route, serveRouted, type Target } from "./router.ts"

/** An ACP client of a host that is built on `Launches.layer`. */
export interface Client {
  /** What the agent of the client's new sessions is started from. */
  readonly launch: Launch
  /** These replace the host's options for this client. `onClose` defaults to `stop`. */
  readonly options?: AcpAgent.Options | undefined
  /** The caps for each of the client's sessions that has never had any. They need `Budgets`. */
  readonly caps?: Budgets.Caps
  /** True if `launch` is not the client's own. Such a client takes no session from a launch that the host knows. */
  readonly isRemote?: boolean | undefined
}

/** What an editor is served with. */
export interface Parts {
  readonly handover: Handover
  readonly context: Context.Context<AcpAgent.Requirements>
  /** Starts work that goes on when the client has left. */
  readonly fork: (work: Effect.Effect<void>) => Effect.Effect<unknown>
}

/** OpenCode's servers share one database. A wrapped agent's session is open in one process at a time. */
const isWrapped = ({ agent }: Pick<Choice, "agent">): boolean => typeof agent !== "string"

const providerMethods = /^providers\/(set|disable)$/

const configuresProcess = (message: Acp.AnyMessage): boolean => {
  const method = stringAt(message, "method") ?? ""
  const isLogin = method === "authenticate" || method === "auth/login"
  return isLogin ? !!at(message, "params", "_meta") : providerMethods.test(method)
}

/** Records whose each session is and what the editor has set in the agent, and gives the editor's own sessions its caps. */
function recording(
  source: SessionSource,
  { handover: { control, table }, context }: Parts,
  { caps, isRemote }: Client,
  agent: AgentServices,
  isOwn: boolean,
): SessionSource {
  const choice = agent.choice!
  const budgets = Context.getOrUndefined(context, Budgets.Budgets)
  const setCaps = (sessionId: string): Call<void> => {
    if ([caps ?? []].flat().length === 0) return Effect.void
    const refusal = (message: string) => new Backend.BackendError({ reason: "failed", message })
    if (!budgets) return Effect.fail(refusal("Caps need budgets. Provide Budgets.layer or Unattended.layer."))
    return Effect.mapError(budgets.setDefault(sessionId, caps), ({ message }) => refusal(message))
  }
  const noteConfigured = Effect.sync(() => table.noteConfigured(choice))
  return {
    ...source,
    // A key or a gateway travels in `_meta`. An agent keeps any other login in its files.
    logIn: (request) =>
      request._meta && isWrapped(choice)
        ? Effect.andThen(noteConfigured, source.logIn(request))
        : source.logIn(request),
    request: (request) =>
      providerMethods.test(request.method)
        ? Effect.andThen(noteConfigured, source.request(request))
        : source.request(request),
    // A session that is in use on another agent is being forked, and that agent has found it.
    find: (sessionId, workspace) =>
      Effect.suspend(() =>
        keyOfChoice(control.inUseOn(sessionId) ?? choice) === keyOfChoice(choice)
          ? Effect.onError(source.find(sessionId, workspace), () => forget(agent, sessionId))
          : Effect.void,
      ),
    create: (workspace) => Effect.flatMap(source.create(workspace), (session) => control.adopt(agent, session)),
    join: Effect.fnUntraced(function* (session, workspace, options) {
      // A subagent has no launch of its own.
      if (isOwn && session.parentId === undefined && (yield* control.assign(session, choice))) {
        if (!isRemote) table.noteProject(choice, session.directory)
        yield* setCaps(session.id)
      }
      return yield* source.join(session, workspace, options)
    }),
  }
}

/** A wrapped agent's backend keeps what it has read of a session, and would miss what another agent adds to it. */
const forget = ({ choice, workspace }: AgentServices, sessionId: string): Effect.Effect<void> =>
  (isWrapped(choice!) && workspace?.detach?.(sessionId)) || Effect.void

/** A fork is made by the agent of its source, and then belongs to `agent`. */
const forkingFor = (
  agent: AgentServices,
  history: History.History["Service"],
  { control }: Handover,
): History.History["Service"]["fork"] =>
  Effect.fnUntraced(function* (sessionId, options) {
    const source = yield* control.use(sessionId)
    const isElsewhere = keyOfChoice(source.choice!) !== keyOfChoice(agent.choice!)
    if (isElsewhere) yield* forget(agent, sessionId)
    const copy = yield* history.fork(sessionId, options)
    if (isElsewhere) yield* forget(source, copy.id)
    if (!(yield* control.statusOf(sessionId))) yield* forget(source, sessionId)
    yield* control.assign(copy, agent.choice!)
    return copy
  }, Effect.scoped)

/** One ACP connection to one agent, which is kept running for as long. */
const targetOf = (parts: Parts, client: Client, own: Choice, choice: Choice): Target => ({
  key: keyOfChoice(choice),
  serve: Effect.fnUntraced(function* (stream) {
    const { control, table } = parts.handover
    const agent = yield* control.start(choice)
    const isOwn = keyOfChoice(choice) === keyOfChoice(own)
    const inner = Context.getOrUndefined(agent.provided, Provider)
    let context = Context.merge(parts.context, agent.provided).pipe(
      Context.add(CurrentChoice, choice),
      Context.add(Provider, {
        connect: (peer, defaultSource) =>
          Effect.map(inner?.connect(peer, defaultSource) ?? Effect.succeed(defaultSource), (source) =>
            recording(source, parts, client, agent, isOwn),
          ),
      }),
    )
    const history = Context.getOrUndefined(context, History.History)
    if (history) {
      context = Context.add(context, History.History, { ...history, fork: forkingFor(agent, history, parts.handover) })
    }
    const note = client.isRemote ? undefined : noteOnVariables(table.launchOf(choice.id)!, table.launchOf(own.id)!)
    if (note !== undefined) {
      const sessions = withRemarkOnAttach(Context.get(context, Sessions.Sessions), note)
      context = Context.add(context, Sessions.Sessions, sessions)
    }
    yield* Effect.provideContext(AcpAgent.serve(stream, client.options), context)
  }, Effect.scoped),
})

/** Chooses the agent for a request, and keeps the session there until the scope closes. */
function makeChooser({ handover, context }: Parts, { launch, isRemote }: Client, own: Choice) {
  const { control } = handover
  const call = Limits.within(Context.get(context, Limits.Limits).callDeadline, "read the session")
  const keep = (sessionId: string): Call<Choice, Scope.Scope> =>
    Effect.map(control.use(sessionId), ({ choice }) => choice!)

  /** Looks the session up on the editor's own agent, and fails unless it belongs to `cwd`. */
  const lookUp = Effect.fnUntraced(function* (sessionId: string, cwd: string | undefined) {
    const agent = yield* control.startFor(sessionId, own)
    const { backend } = agent
    yield* Effect.addFinalizer(() => forget(agent, sessionId))
    const { session } = yield* call(backend.snapshot(sessionId, { after: Infinity }))
    if (cwd !== undefined) yield* checkOwner({ backend, call }, session, cwd)
    return session
  }, Effect.scoped)

  /** The session was made elsewhere or by an earlier release, or it is a subagent's. The editor adopts it as it joins. */
  const forUnrecorded = Effect.fnUntraced(function* ({ action, sessionId, cwd }: Request) {
    if (action !== "open" || (isWrapped(own) && !(yield* handover.storedWork).includes(sessionId))) return own
    // The connection would refuse another directory only after it had let the stored work go on.
    const session = yield* Effect.catchTag(lookUp(sessionId, cwd), "BackendError", () => Effect.undefined)
    return (session?.parentId !== undefined && control.inUseOn(session.parentId)) || own
  })

  /** Gives the session to the editor's launch, if it is at rest and the editor's agent has it in this directory. */
  const take = Effect.fnUntraced(function* ({ sessionId, cwd }: Request, directory: string | undefined) {
    if (!(yield* handover.isAtRest(sessionId))) return false
    const isHere = directory !== undefined && (cwd === undefined || realPath(cwd) === realPath(directory))
    const session = isWrapped(own) && isHere ? { id: sessionId, directory } : yield* lookUp(sessionId, cwd)
    return yield* handover.give(session, own)
  })

  const choose = Effect.fnUntraced(function* (request: Request) {
    const { action, sessionId, cwd } = request
    const owner = yield* control.ownerOf(sessionId)
    const present = control.inUseOn(sessionId) ?? (owner?.launch && (yield* handover.table.find(owner)))
    if (present && keyOfChoice(present) === keyOfChoice(own)) return yield* keep(sessionId)
    if (!owner) return present ? yield* keep(sessionId) : yield* forUnrecorded(request)

    const isSameKind = kindOf(owner.agent) === kindOf(own.agent)
    if (present) {
      const mayTake = isSameKind && !isRemote && (action === "open" || action === "fork")
      const { directory } = owner
      if (mayTake && (yield* Effect.orElseSucceed(take(request, directory), () => false)) && directory !== undefined) {
        // The editor's agent may fail to open the session, as under another login. A session that it has opened is in use.
        yield* Effect.addFinalizer(() => Effect.ignore(control.assign({ id: sessionId, directory }, present)))
      }
      const choice = yield* keep(sessionId)
      return action === "fork" && mayTake ? own : choice
    }

    if (action === "delete") yield* handover.stopStored(sessionId)
    const revive = handover.revive(sessionId, { cwd: cwd ?? owner.directory ?? launch.cwd, env: launch.env })
    if (isSameKind && action === "fork" && !isWrapped(own)) return own
    if (isSameKind && (cwd !== undefined || action === "delete")) yield* take(request, owner.directory)
    // The editor's command may be the same agent under a name that the host cannot match with the stored one.
    else if (isWrapped(own) && isWrapped(owner) && cwd !== undefined) {
      yield* Effect.catch(revive, () => take(request, owner.directory))
    } else if (cwd !== undefined || action === "delete") yield* revive
    return yield* keep(sessionId)
  })

  return (request: Request): Call<Choice, Scope.Scope> =>
    handover.locked(request.sessionId, Effect.provideService(choose(request), CurrentChoice, own))
}

/** Serves until the connection closes. The stored work that has the editor's launch goes on. */
export const serveEditor = Effect.fnUntraced(function* (parts: Parts, stream: Acp.Stream, client: Client) {
  const { handover } = parts
  let own = yield* handover.table.openWindow(client.launch)
  yield* parts.fork(Effect.provideService(handover.resume(), CurrentChoice, own))
  const route: Route = (request) =>
    Effect.map(makeChooser(parts, client, own)(request), (choice) => targetOf(parts, client, own, choice))
  // A key or a gateway holds for a whole process, and must not reach the sessions of the other windows.
  const move: Move = (message) => {
    const separate = isWrapped(own) && configuresProcess(message) ? handover.table.separate(own) : undefined
    own = separate ?? own
    return separate && targetOf(parts, client, own, own)
  }
  yield* serveRouted(stream, targetOf(parts, client, own, own), route, move)
}, Effect.scoped)
