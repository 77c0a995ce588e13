/** What an agent is started from, and the form in which a host runs and compares that. */
import { createHmac } from "node:crypto"
import { realpathSync } from "node:fs"
import { homedir } from "node:os"
import { basename, isAbsolute, join, relative, resolve, sep } from "node:path"
import { Agent } from "@acp-lifetime/core/Agents"
import * as Context from "effect/Context"
import * as Result from "effect/Result"
import * as Schema from "effect/Schema"
import { forAgent, forSharedAgent, variablesThatMatter } from "./variables.ts"

const Strings = Schema.Record(Schema.String, Schema.String)

/** Where a local client runs. `flags` are for the OpenCode that such a client starts. */
export const Place = Schema.Struct({ cwd: Schema.String, env: Strings, flags: Schema.optional(Strings) })
export type Place = typeof Place.Type

/**
 * What an agent is started from. `agent` is `"opencode"` or a command. `flags` are whatever else `backendFor` needs. They
 * are stored, so they must hold no secret. `env` is the agent's whole environment, and is never stored.
 */
export const Launch = Schema.Struct({ ...Place.fields, agent: Agent, flags: Strings })
export type Launch = typeof Launch.Type

/** The place of the client whose call a fiber is serving. A remote client has none. */
export const CurrentPlace = Context.Reference<Place | undefined>("acp-lifetime/Launches/CurrentPlace", {
  defaultValue: () => undefined,
})

/** The flag that names OpenCode's program. */
export const binaryFlag = "opencode-bin"

/** A path without symbolic links. One that does not exist is only made absolute. */
export const realPath = (path: string): string =>
  Result.getOrElse(
    Result.try(() => realpathSync.native(path)),
    () => resolve(path),
  )

/** Whether `path` is `directory` or lies beneath it, however either is spelled. */
export function isInside(directory: string, path: string): boolean {
  const steps = relative(realPath(directory), realPath(path))
  return steps.split(sep)[0] !== ".." && !isAbsolute(steps)
}

export const homeOf = ({ env }: Place): string => env.HOME || env.USERPROFILE || homedir()

/** Makes a path absolute as the client would have done. */
export const resolveAt = (place: Place, path: string): string =>
  resolve(place.cwd, /^~($|[/\\])/.test(path) ? join(homeOf(place), path.slice(2)) : path)

/** A bare name is left for `PATH`. */
const programAt = (place: Place, program: string): string =>
  basename(program) === program ? program : resolveAt(place, program)

/**
 * Gives the launch as the agent is run. A wrapped agent runs in its project. OpenCode serves any number of projects, so it
 * runs in the home directory, where no project can delete its folder.
 */
export function normalize(launch: Launch): Launch {
  const { agent, flags } = launch
  const env = forAgent(launch.env)
  if (typeof agent !== "string") return { agent, flags, cwd: realPath(launch.cwd), env }
  const cwd = homeOf(launch)
  const binary = flags[binaryFlag]?.trim()
  return {
    agent,
    flags: binary ? { ...flags, [binaryFlag]: programAt(launch, binary) } : flags,
    cwd,
    env: forSharedAgent(env, cwd, (path) => resolveAt(launch, path)),
  }
}

const sorted = (record: Readonly<Record<string, string>>): ReadonlyArray<unknown> =>
  Object.entries(record).toSorted(([a], [b]) => (a < b ? -1 : 1))

/** Stands for a normalized launch in the journal. Two windows of one project have the same digest. */
export const digestOf = (salt: string, { agent, flags, cwd, env }: Launch): string =>
  createHmac("sha256", salt)
    .update(JSON.stringify([agent, sorted(flags), cwd, sorted(variablesThatMatter(env))]))
    .digest("base64url")
