/** What `acp-lifetime web` asks of the host, inside the request `Web`. */
import * as Schema from "effect/Schema"
import { Setting } from "./setting.ts"

export const Order = Schema.Union([
  /** Serves the page, and makes a link. With no `setting`, the page stays where it is. */
  Schema.TaggedStruct("Link", { setting: Schema.optional(Setting) }),
  Schema.TaggedStruct("Off", {}),
  /** With no `id`, all browsers are revoked. */
  Schema.TaggedStruct("Revoke", { id: Schema.optional(Schema.String) }),
])
export type Order = typeof Order.Type
