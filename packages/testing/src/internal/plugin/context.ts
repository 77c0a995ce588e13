/** The `ctx` that the harness gives a plugin, and what the plugin has registered with it. */
import type { CommandDefinition } from "@opencode/plugin/effect/command"
import type { Context } from "@opencode/plugin/effect/plugin"
import * as Effect from "effect/Effect"
import type * as Scope from "effect/Scope"
import type { Input, Sessions } from "./sessions.ts"

type Handler = (input: unknown, context: object) => Effect.Effect<unknown, unknown>
type Registration = Effect.Effect<{ readonly dispose: Effect.Effect<void> }, never, Scope.Scope>
type Edit<A> = (editor: { readonly add: (entry: A) => void }) => void

/** A tool, as far as the harness runs one. */
export interface Tool {
  readonly name: string
  readonly execute: Handler
}

/** What a plugin has registered or stored so far. */
export class Registrations {
  readonly commands = new Set<Edit<CommandDefinition>>()
  readonly tools = new Set<Edit<Tool>>()
  readonly rpcs = new Set<{ readonly id: string; readonly handlers: Readonly<Record<string, Handler>> }>()
  readonly promptHooks = new Set<(prompt: object) => Effect.Effect<void>>()
  readonly storage = new Map<string, unknown>()
}

/** Applies a domain's transforms in order. As in OpenCode, a later entry replaces an earlier one of its name. */
export const entriesOf = <A extends { readonly name: string }>(edits: ReadonlySet<Edit<A>>): ReadonlyMap<string, A> => {
  const entries = new Map<string, A>()
  for (const edit of edits) edit({ add: (entry) => void entries.set(entry.name, entry) })
  return entries
}

const register = <A>(set: Set<A>, entry: A): Registration => {
  const dispose = Effect.sync(() => void set.delete(entry))
  return Effect.as(
    Effect.acquireRelease(
      Effect.sync(() => set.add(entry)),
      () => dispose,
    ),
    { dispose },
  )
}

const unused: Registration = Effect.succeed({ dispose: Effect.void })

/** A part of `ctx` that the harness lacks. It takes registrations, which never run, and dies of any other call. */
const lacking = (path: string): object =>
  new Proxy(() => Effect.die(new Error(`PluginHarness has no ${path}. Test this on a real OpenCode.`)), {
    get: (_, name) => {
      if (name === "transform" || name === "hook") return () => unused
      return typeof name === "string" && name !== "then" ? lacking(`${path}.${name}`) : undefined
    },
  })

/** These members are listed by name, so that they are still there when a plugin copies `ctx` with a spread. */
const allLacking = (path: string, names: string): object =>
  Object.fromEntries(names.split(" ").map((name) => [name, lacking(`${path}.${name}`)]))

/**
 * Treats any other member as lacking too. OpenCode's adapter reads all of `ctx` while a Promise plugin loads, and a newer
 * `@opencode/plugin` reads members that are not listed here.
 */
const withRestLacking = (path: string, members: object): object =>
  new Proxy(members, { get: (_, name) => Reflect.get(name in members ? members : lacking(path), name) })

/** Values pass through JSON, as they do in OpenCode. */
const storageOn = (storage: Map<string, unknown>): object => ({
  get: (key: string) => Effect.sync(() => structuredClone(storage.get(key))),
  set: (key: string, value: unknown) => Effect.sync(() => void storage.set(key, JSON.parse(JSON.stringify(value)))),
  remove: (key: string) => Effect.sync(() => void storage.delete(key)),
  ...allLacking("ctx.storage", "scan"),
})

/** Builds the `ctx` of a plugin in this directory. */
export const makeContext = (
  directory: string,
  options: Readonly<Record<string, unknown>>,
  sessions: Sessions,
  { commands, tools, rpcs, promptHooks, storage }: Registrations,
): Context => {
  const prompt = Effect.fnUntraced(function* (input: Input & { readonly metadata?: unknown }) {
    const { sessionID, text, metadata } = input
    const draft = { sessionID, messageID: `msg_${crypto.randomUUID()}`, prompt: { text }, metadata, delivery: "steer" }
    for (const hook of promptHooks) yield* hook(draft)
    return yield* sessions.admit("user", { ...input, text: draft.prompt.text })
  })

  const context: { readonly [Domain in keyof Context]?: unknown } = {
    ...allLacking("ctx", "agent aisdk app credential experimental generate integration mcp model permission plugin"),
    ...allLacking("ctx", "provider reference shell skill vcs websearch worktree"),
    location: { directory, project: { id: "harness", directory, canonical: directory } },
    options,
    storage: storageOn(storage),
    event: { subscribe: sessions.subscribe },
    command: {
      transform: (edit: Edit<CommandDefinition>) => register(commands, edit),
      reload: () => Effect.void,
      list: () =>
        Effect.sync(() => ({
          location: { directory },
          data: [...entriesOf(commands).values()].map(({ name, description }) => ({
            name,
            ...(description !== undefined && { description }),
          })),
        })),
    },
    tool: {
      ...allLacking("ctx.tool", "list"),
      transform: (edit: Edit<Tool>) => register(tools, edit),
      reload: () => Effect.void,
      hook: () => unused,
    },
    rpc: Object.assign(() => lacking("ctx.rpc(…)"), {
      register: ({ id }: { readonly id: string }, handlers: Readonly<Record<string, Handler>>) =>
        Effect.map(register(rpcs, { id, handlers }), (done) => ({ ...done, events: { emit: () => Effect.void } })),
    }),
    session: withRestLacking("ctx.session", {
      ...allLacking("ctx.session", "command compact create form generate instructions list move remove"),
      ...allLacking("ctx.session", "switchAgent switchModel update"),
      hook: (name: string, hook: (prompt: object) => Effect.Effect<void>) =>
        name === "prompt" ? register(promptHooks, hook) : unused,
      prompt,
      synthetic: (input: Input) => sessions.admit("synthetic", input),
      wait: sessions.wait,
      interrupt: sessions.interrupt,
      get: sessions.get,
      context: sessions.context,
    }),
  }
  return withRestLacking("ctx", context) as Context
}
