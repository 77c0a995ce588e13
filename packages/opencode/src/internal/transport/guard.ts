/** Checks of the data that the server sends in bulk: its events, and the messages of a long session. */
import * as Schema from "effect/Schema"
import * as SchemaJITCompiler from "effect/schema/SchemaJITCompiler"

/** `Schema.is`, compiled to code when it is first used. */
export const guard = <A>(schema: Schema.Decoder<A>): ((value: unknown) => value is A) => {
  SchemaJITCompiler.enable(schema.ast)
  return Schema.is(schema)
}
