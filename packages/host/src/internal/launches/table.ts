/** The launches that a host knows. They are only in memory, because they hold the values of variables. */
import { existsSync } from "node:fs"
import { type Agents, Backend } from "@acp-lifetime/core"
import { type Choice, type Chooser, CurrentChoice, type Owner } from "@acp-lifetime/core/AgentChoice"
import { Groups } from "@acp-lifetime/shared/groups"
import * as Effect from "effect/Effect"
import * as Equal from "effect/Equal"
import * as Layer from "effect/Layer"
import * as Record from "effect/Record"
import type * as Scope from "effect/Scope"
import type { Project } from "../../SessionRpc.ts"
import { canRun, commandOf, kindOf, nameOf, withAbsolutePaths } from "./command.ts"
import { CurrentPlace, digestOf, homeOf, type Launch, normalize, type Place, realPath } from "./launch.ts"
import { isKnownAgent, stampOf } from "./stamp.ts"
import { forReading } from "./variables.ts"

/** The agent of a session that has no record of one, and of a new session that names none. */
export const defaultAgent = "opencode"

/** Tells a client what to do about a session whose launch the host does not know. */
export const howToGoOn = (directory: string | undefined): string =>
  "The host has restarted, and it never stores the variables that an agent was started with. To go on, open the " +
  `session in your editor, or run \`acp-lifetime resume\` or \`send\` for it in ${directory ?? "its directory"}.`

const refuse = (reason: Backend.BackendError["reason"], message: string): Effect.Effect<never, Backend.BackendError> =>
  Effect.fail(new Backend.BackendError({ reason, message }))

const keyOfProject = (agent: Agents.Agent, directory: string): string => JSON.stringify([agent, realPath(directory)])

export class LaunchTable implements Chooser {
  readonly #salt: string
  readonly #backendFor: (launch: Launch) => Layer.Layer<Backend.Backend, unknown>
  /** The latest launch of each digest. `restarts` counts the fresh processes that its stamp did not call for. */
  readonly #known = new Map<string, { readonly launch: Launch; readonly restarts: number }>()
  readonly #projects = new Map<string, Project & { readonly digest: string }>()
  /** The editors that are connected, by the digests of their launches. */
  readonly #windows = new Groups<string, object>()
  /** The digests whose latest process has a key or a gateway that an editor has set. */
  readonly #configured = new Set<string>()

  constructor(salt: string, backendFor: (launch: Launch) => Layer.Layer<Backend.Backend, unknown>) {
    this.#salt = salt
    this.#backendFor = backendFor
  }

  /** The latest first. */
  get projects(): ReadonlyArray<Project> {
    return Array.from(this.#projects.values(), ({ agent, directory }) => ({ agent, directory })).toReversed()
  }

  launchOf(digest: string): Launch | undefined {
    return this.#known.get(digest)?.launch
  }

  /** Remembers a launch, and gives the agent that a new session on it would get. */
  learn(given: Launch, isNewWindow = false): Choice {
    const launch = normalize(given)
    const digest = digestOf(this.#salt, launch)
    // Without the host, each window would start the agent anew, and so get its present login and configuration.
    const mayBeOutdated = (): boolean =>
      this.#configured.delete(digest) || (!isKnownAgent(launch) && this.#windows.get(digest).size === 0)
    const restarts = (this.#known.get(digest)?.restarts ?? 0) + Number(isNewWindow && mayBeOutdated())
    this.#known.set(digest, { launch, restarts })
    return this.#choiceOf(digest)!
  }

  /** Gives the agent of an editor, which counts as connected until the scope closes. */
  openWindow(launch: Launch): Effect.Effect<Choice, never, Scope.Scope> {
    return Effect.acquireRelease(
      Effect.sync(() => {
        const choice = this.learn(launch, true)
        return { choice, close: this.#windows.add(choice.id, {}) }
      }),
      ({ close }) => Effect.sync(close),
    ).pipe(Effect.map(({ choice }) => choice))
  }

  /** Notes that an editor has given this agent's process a key or a gateway, which the next editor must not inherit. */
  noteConfigured({ id }: Choice): void {
    this.#configured.add(id)
  }

  /** Gives a new process of this agent, unless no other editor uses its launch. */
  separate(choice: Choice): Choice | undefined {
    const launch = this.launchOf(choice.id)
    if (!launch || this.#windows.get(choice.id).size < 2) return undefined
    this.noteConfigured(choice)
    return this.learn(launch, true)
  }

  /** Makes this the launch that a client with no place gets for the agent in this directory. */
  noteProject({ agent, id: digest }: Choice, directory: string): void {
    const key = keyOfProject(agent, directory)
    this.#projects.delete(key)
    this.#projects.set(key, { agent, directory, digest })
  }

  #choiceOf(digest: string): Choice | undefined {
    const known = this.#known.get(digest)
    if (!known) return undefined
    const { launch, restarts } = known
    return {
      agent: nameOf(launch),
      id: digest,
      revision: `${restarts}.${stampOf(launch)}`,
      launch: { flags: launch.flags, cwd: launch.cwd, digest },
      layer: Layer.suspend(() => this.#backendFor(launch)),
    }
  }

  /** The session's stored agent with the variables of `place`, unless the stored command is not enough to run it. */
  withVariablesOf(place: Place, owner: Owner | undefined, directory: string): Launch | undefined {
    const agent = commandOf(owner?.agent ?? defaultAgent, place.env)
    if (typeof agent === "string") return { ...place, agent, flags: { ...owner?.launch?.flags, ...place.flags } }
    const launch = { agent, flags: owner?.launch?.flags ?? {}, cwd: owner?.launch?.cwd ?? directory, env: place.env }
    return canRun(agent, launch) ? launch : undefined
  }

  /** An agent that can read the session, and that has nobody's secrets. */
  readerFor(owner: Pick<Owner, "agent" | "launch">, place: Place | undefined): Choice {
    const env = forReading(place?.env ?? process.env)
    const cwd = owner.launch && existsSync(owner.launch.cwd) ? owner.launch.cwd : homeOf({ cwd: "", env })
    // OpenCode's background service resumes unfinished sessions at its start, and a private server reads the same ones.
    const flags = Record.remove(owner.launch?.flags ?? place?.flags ?? {}, "service")
    const launch: Launch = { agent: owner.agent, flags, cwd, env }
    const id = `reader ${digestOf(this.#salt, launch)}`
    return { agent: launch.agent, id, revision: "", layer: Layer.suspend(() => this.#backendFor(launch)) }
  }

  /** The agent that a fiber is working for, and the place from which it would start another. */
  readonly #caller: Effect.Effect<{ readonly current: Choice | undefined; readonly place: Place | undefined }> =
    Effect.gen({ self: this }, function* () {
      const current = yield* CurrentChoice
      const launch = current && this.launchOf(current.id)
      return { current, place: launch ? { cwd: launch.cwd, env: launch.env } : yield* CurrentPlace }
    })

  /** The agent that a session gets if it is not in use, or `undefined` if its launch is lost. */
  find(owner: Owner | undefined): Effect.Effect<Choice | undefined> {
    return Effect.map(this.#caller, ({ current, place }) => {
      if (!owner?.launch)
        return !owner || (current && kindOf(current.agent) === kindOf(owner.agent)) ? current : undefined
      const { digest, flags, cwd } = owner.launch
      if (current?.id === digest) return current
      if (this.#known.has(digest) || !place) return this.#choiceOf(digest)
      const agent = commandOf(owner.agent, place.env)
      const launch = { agent, flags, cwd: typeof agent === "string" ? place.cwd : cwd, env: place.env }
      return digestOf(this.#salt, normalize(launch)) === digest ? this.learn(launch) : undefined
    })
  }

  /**
   * The caller's variables stand in for a lost launch while a runtime or an editor uses the session, and the record stays as it
   * is. So a session that has a new launch still shows its delegated children, and an editor can fork a session of another project.
   */
  #standInFor(owner: Owner, current: Choice): Choice | undefined {
    if (kindOf(current.agent) === kindOf(owner.agent)) return current
    const caller = this.launchOf(current.id)
    const place = caller && { cwd: caller.cwd, env: caller.env }
    const launch = place && this.withVariablesOf(place, owner, owner.directory ?? place.cwd)
    return launch && this.learn(launch)
  }

  readonly forSession: Chooser["forSession"] = (_, owner) =>
    Effect.flatMap(Effect.all([this.find(owner), CurrentChoice]), ([found, current]) => {
      const choice = found ?? (owner && current && this.#standInFor(owner, current))
      return choice ? Effect.succeed(choice) : refuse("unavailable", howToGoOn(owner?.directory))
    })

  readonly forNewSession: Chooser["forNewSession"] = (named, directory) =>
    Effect.flatMap(this.#caller, ({ current, place }) => {
      if (current && (named === undefined || Equal.equals(named, current.agent))) return Effect.succeed(current)
      const agent = named ?? defaultAgent
      if (!place) {
        const project = this.#projects.get(keyOfProject(agent, directory))
        const choice = project && this.#choiceOf(project.digest)
        const message = `The host does not know the variables for this agent in ${directory}. Use it there once, from an editor or with \`acp-lifetime run\`.`
        return choice ? Effect.succeed(choice) : refuse("invalid", message)
      }
      const choice = this.learn(launchAt(place, agent, directory))
      if (existsSync(directory)) this.noteProject(choice, directory)
      return Effect.succeed(choice)
    })
}

/** A wrapped agent runs in the directory of its session, though its command was typed at `place`. */
function launchAt(place: Place, agent: Agents.Agent, directory: string): Launch {
  if (typeof agent === "string") return { ...place, agent, flags: place.flags ?? {} }
  const isElsewhere = realPath(directory) !== realPath(place.cwd)
  return { agent: isElsewhere ? withAbsolutePaths(agent, place.cwd) : agent, flags: {}, cwd: directory, env: place.env }
}
