/** Reads an agent's messages, which are passed on whole and so are never decoded into narrower types. */
import * as Predicate from "effect/Predicate"

/** A JSON object. */
export type Fields = Readonly<Record<string, unknown>>

/** The value as an object. Anything else counts as an empty one. */
export const fieldsOf = (value: unknown): Fields => (Predicate.isObject(value) ? value : {})

/** The objects in a list. Anything else counts as an empty list. */
export const listOf = (value: unknown): ReadonlyArray<Fields> =>
  Array.isArray(value) ? value.filter(Predicate.isObject) : []

/** What lies at a path of keys, if anything. */
export const at = (value: unknown, ...path: ReadonlyArray<string>): unknown =>
  path.reduce((inner, key) => fieldsOf(inner)[key], value)

/** The string at a path of keys, if there is one. */
export const stringAt = (value: unknown, ...path: ReadonlyArray<string>): string | undefined => {
  const found = at(value, ...path)
  return Predicate.isString(found) ? found : undefined
}

/** The number at a path of keys, if there is one. */
export const numberAt = (value: unknown, ...path: ReadonlyArray<string>): number | undefined => {
  const found = at(value, ...path)
  return Predicate.isNumber(found) ? found : undefined
}
