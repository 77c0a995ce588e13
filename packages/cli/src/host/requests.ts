/** Checks the first line that a caller sends to the host's socket. */
import { Launches } from "@acp-lifetime/host"
import type * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Order } from "../web/order.ts"

const Caller = Schema.Struct({
  build: Schema.String,
  mayReplace: Schema.Boolean,
  idleMillis: Schema.optional(Schema.Number),
  logLevel: Schema.optional(Schema.String),
})
export type Caller = typeof Caller.Type

const Editor = Schema.Struct({
  launch: Launches.Launch,
  caps: Schema.Array(
    Schema.Struct({ unit: Schema.Literals(["tokens", "dollars", "milliseconds"]), value: Schema.Number }),
  ),
  onClose: Schema.Literals(["stop", "detach"]),
})
export type Editor = typeof Editor.Type

const Listener = Schema.Struct({
  hostname: Schema.String,
  port: Schema.Number,
  token: Schema.String,
  origins: Schema.Array(Schema.String),
  tls: Schema.optional(Schema.Struct({ cert: Schema.String, key: Schema.String })),
  insecure: Schema.Boolean,
})

/** `controlProtocol.ts` in `packages/bridge` describes each of these. */
const Request = Schema.Union([
  Schema.TaggedStruct("Attach", { caller: Caller, editor: Editor }),
  Schema.TaggedStruct("Sessions", { caller: Caller, place: Launches.Place }),
  Schema.TaggedStruct("Listen", { caller: Caller, editor: Editor, listener: Listener }),
  Schema.TaggedStruct("Web", { caller: Caller, order: Order }),
  Schema.TaggedStruct("Status", {}),
  Schema.TaggedStruct("Stop", { sessionId: Schema.String, background: Schema.optional(Schema.Boolean) }),
  Schema.TaggedStruct("Shutdown", { force: Schema.Boolean }),
])
export type Request = typeof Request.Type

export const decodeRequest: (line: unknown) => Effect.Effect<Request, Schema.SchemaError> = Schema.decodeUnknownEffect(
  Schema.fromJsonString(Request),
)
