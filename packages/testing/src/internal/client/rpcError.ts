import * as Schema from "effect/Schema"

/** The agent answered with a JSON-RPC error. */
export class RpcError extends Schema.TaggedError<RpcError>()("RpcError", {
  code: Schema.Int,
  message: Schema.String,
  data: Schema.optional(Schema.Unknown),
}) {}
