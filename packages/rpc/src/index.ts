/**
 * The RPC between a host and the plugins in an OpenCode server. Every copy of the kit registers the same id and any of
 * them may answer, whatever its release, so this contract is only ever added to.
 */
import * as Schema from "effect/Schema"

/** The id under which every kit and the companion register the RPC. */
export const rpcId = "acp-lifetime"

/** The key under which the host's prompts, and its records on a session, stand in OpenCode's `metadata`. */
export const metadataKey = "acp-lifetime"

/** The companion sets this key to `true` in the `metadata` of a prompt that a plugin sent by itself. */
export const fromPluginKey = "acp-lifetime.fromPlugin"

/**
 * The command through which a host runs the others, where the companion is loaded. The companion then knows what each
 * executor sends. It is a command because OpenCode ends an RPC call, but not a command, when it reloads the directory.
 */
export const relayCommand = "acp-lifetime:relay"

/** The text of `relayCommand`: the command to run, what the user typed after its name, and the host's turn. */
export const Relayed = Schema.fromJsonString(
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
   * Precedes each command that the host runs, and lifts the session's fence. If `interrupt` then overtakes the command,
   * or names the same `turn` and overtakes this call too, the executor is not started. `relay` asks the host to run the
   * command through `relayCommand`.
   */
  begin: {
    input: Schema.Struct({ sessionID: Schema.String, command: Schema.String, turn: Schema.optionalKey(Schema.String) }),
    output: Schema.Struct({ relay: Schema.optionalKey(Schema.Boolean) }),
  },
  /**
   * Aborts the session's executors and starts the hooks, without waiting for either. `heard` says whether the stopped
   * command runs on the kit. If it does not, `fence` arms the fence, where the companion plugin is loaded.
   */
  interrupt: {
    input: Schema.Struct({
      sessionID: Schema.String,
      intent: Schema.Literals(["cancel", "request-cancel", "close", "delete"]),
      fence: Schema.Boolean,
      /** Arms the companion's fence whatever is stopped, even nothing. The answer then has `fenced`, if it is armed. */
      fenceSession: Schema.optionalKey(Schema.Boolean),
      /** The stopped turn, as in the `metadata` of its prompts. One that is still on its way is no new work. */
      turn: Schema.optionalKey(Schema.String),
      /** Asks for that turn's cycle to be interrupted afterwards. Unless the answer has `interrupted`, the host does it. */
      interruptCycle: Schema.optionalKey(Schema.Boolean),
    }),
    output: Schema.Struct({
      heard: Schema.Boolean,
      fenced: Schema.optionalKey(Schema.Boolean),
      interrupted: Schema.optionalKey(Schema.Boolean),
    }),
  },
  /**
   * Says whether an executor that has not been stopped is running in the session: one on the kit, or one that a host is
   * running through the companion. With `wait`, it answers once there is none. `finished` says whether the latest
   * one came to its own end, rather than being stopped. With `turn`, both are false unless the latest
   * `begin` named that turn. Release 0.1.0 lacks this method.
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
