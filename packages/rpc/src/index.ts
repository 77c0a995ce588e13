/**
 * The RPC between a host and the plugins in an OpenCode server. Every copy of the kit registers the same id, and a copy
 * of any supported release may answer. So methods and fields may be added, but never removed or changed.
 */
import * as Schema from "effect/Schema"

/** The id under which every kit and the companion register the RPC. */
export const rpcId = "acp-lifetime"

/** The key in OpenCode's `metadata` that holds the tag of a host's prompt, and the host's record on a session. */
export const metadataKey = "acp-lifetime"

/** The key in a session's `metadata` that holds what the session may do without asking. Forks and subagents inherit it. */
export const allowKey = "acp-lifetime.allow"

/** The parts of a session that hold its level. */
export interface WithLevel {
  readonly metadata?: Readonly<Record<string, unknown>> | undefined
  readonly permissions?: ReadonlyArray<{ readonly action: string; readonly resource: string }> | undefined
}

/**
 * A permission rule that matches no action, and holds a second copy of the level. OpenCode replaces a session's whole
 * metadata at each write, so any plugin may erase the first copy by accident.
 */
export const levelRule = (allow: string) => ({ action: allowKey, resource: allow, effect: "deny" }) as const

/** A session's level as it is stored, or `undefined` if it has none. */
export const levelOf = ({ metadata, permissions }: WithLevel): unknown =>
  permissions?.find(({ action }) => action === allowKey)?.resource ?? metadata?.[allowKey]

/** The RPC that a companion registers once it holds sessions to `allowKey`. Only its presence matters. */
export const allowRpc = {
  id: "acp-lifetime-allow",
  methods: { hello: { input: Schema.Struct({}), output: Schema.Struct({}) } },
  events: {},
}

/** The companion sets this key to `true` in the `metadata` of a prompt that a plugin sent by itself. */
export const fromPluginKey = "acp-lifetime.fromPlugin"

/**
 * The name of the dispatcher, which is the companion's command that runs a host's other commands. It lets the companion
 * see what each executor sends. It is a command rather than an RPC method because OpenCode ends RPC calls when it reloads
 * a directory. The name says "relay" because released plugins and hosts use that word on the wire.
 */
export const dispatchCommand = "acp-lifetime:relay"

/** The text of `dispatchCommand`: the command to run, what the user typed after its name, and the host's turn. */
export const DispatchRequest = Schema.fromJsonString(
  Schema.Struct({ name: Schema.String, text: Schema.String, turn: Schema.String }),
)

/** The RPC's methods, in the form that OpenCode's `rpc.register` takes. */
export const methods = {
  /** Answers once the directory's plugins are loaded. `plugins` has the ids of those that use the kit. */
  hello: {
    input: Schema.Struct({}),
    output: Schema.Struct({ version: Schema.Number, plugins: Schema.Array(Schema.String), fence: Schema.Boolean }),
  },
  /**
   * A host calls this before each command. It lifts the session's fence. The executor is not started if `interrupt`
   * arrives before the command, or arrives before this call with the same `turn`. The answer `relay` asks the host to
   * run the command through `dispatchCommand`.
   */
  begin: {
    input: Schema.Struct({ sessionID: Schema.String, command: Schema.String, turn: Schema.optionalKey(Schema.String) }),
    output: Schema.Struct({ relay: Schema.optionalKey(Schema.Boolean) }),
  },
  /**
   * Aborts the session's executors and starts the hooks, without waiting for either. `heard` says whether the stopped
   * command runs on the kit. If the command does not, `fence: true` arms the companion's fence.
   */
  interrupt: {
    input: Schema.Struct({
      sessionID: Schema.String,
      intent: Schema.Literals(["cancel", "request-cancel", "close", "delete"]),
      fence: Schema.Boolean,
      /**
       * Arms the companion's fence even if no command is running. The answer has `fenced` if the companion is loaded.
       */
      fenceSession: Schema.optionalKey(Schema.Boolean),
      /** The id of the stopped turn. A prompt or command of this turn that arrives later does not count as new work. */
      turn: Schema.optionalKey(Schema.String),
      /** Asks the plugin to interrupt that turn's cycle too. If the answer lacks `interrupted`, the host must do so. */
      interruptCycle: Schema.optionalKey(Schema.Boolean),
    }),
    output: Schema.Struct({
      heard: Schema.Boolean,
      fenced: Schema.optionalKey(Schema.Boolean),
      interrupted: Schema.optionalKey(Schema.Boolean),
    }),
  },
  /**
   * `running` says whether the session has an executor, on the kit or the dispatcher, that has neither ended nor been
   * stopped. `finished` says whether the latest executor ended by itself. With `wait`, the answer comes once none is
   * running. With `turn`, both are false unless the latest `begin` named that turn.
   */
  running: {
    input: Schema.Struct({
      sessionID: Schema.String,
      turn: Schema.optionalKey(Schema.String),
      wait: Schema.optionalKey(Schema.Boolean),
    }),
    output: Schema.Struct({ running: Schema.Boolean, finished: Schema.Boolean }),
  },
}

/** The name of a method. */
export type Method = keyof typeof methods

/** What a method is called with. */
export type Input<M extends Method> = (typeof methods)[M]["input"]["Type"]

/** What a method answers. */
export type Output<M extends Method> = (typeof methods)[M]["output"]["Type"]

/**
 * The version check is a call of `running` with this input. The oldest kit gives the same `version` as its successors, and
 * differs from them only in lacking that method.
 */
export const versionProbe: Input<"running"> = { sessionID: "version check" }

/** The type of OpenCode's error when an outdated kit receives `versionProbe`. */
export const outdatedKitError = "rpc.method_not_found"

/** What the user is told of an outdated kit. `plugins` is from `hello`, and is empty if only a companion is loaded. */
export const outdatedKitMessage = (plugins: ReadonlyArray<string>): string =>
  `An OpenCode plugin in this project was built with an acp-lifetime that is too old for this agent. Update acp-lifetime in ${
    plugins.length === 0 ? "the companion plugin" : plugins.join(", ")
  }, and restart OpenCode.`
