/**
 * The RPC between a host and the plugins in an OpenCode server. Every copy of the kit registers the same id and any of
 * them may answer, whatever its release, so this contract is only ever added to.
 */
import * as Schema from "effect/Schema"

export const rpcId = "acp-lifetime"

/** The key under which the host's prompts, and its records on a session, stand in OpenCode's `metadata`. */
export const metadataKey = "acp-lifetime"

export const methods = {
  /** Answers once the directory's plugins are loaded. `plugins` has the ids of those that use the kit. */
  hello: {
    input: Schema.Struct({}),
    output: Schema.Struct({ version: Schema.Number, plugins: Schema.Array(Schema.String), fence: Schema.Boolean }),
  },
  /**
   * Precedes each command that the host runs, and lifts the session's fence. If `interrupt` then overtakes the command,
   * or names the same `turn` and overtakes this call too, the executor is not started.
   */
  begin: {
    input: Schema.Struct({ sessionID: Schema.String, command: Schema.String, turn: Schema.optionalKey(Schema.String) }),
    output: Schema.Struct({}),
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
      /** The stopped turn, as in the `metadata` of its prompts. One that is still on its way is no new work. */
      turn: Schema.optionalKey(Schema.String),
    }),
    output: Schema.Struct({ heard: Schema.Boolean }),
  },
}

export type Method = keyof typeof methods
export type Input<M extends Method> = (typeof methods)[M]["input"]["Type"]
export type Output<M extends Method> = (typeof methods)[M]["output"]["Type"]
