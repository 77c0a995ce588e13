/**
 * Checks an agent's messages against the SDK's JSON schema for v2. A general validator would pass almost anything, since
 * that schema leaves every object and union open for later versions. Here a key or a variant that it does not name is a
 * fault, unless the variant begins with an underscore, as an extension's must.
 */
import { createRequire } from "node:module"
import * as Arr from "effect/Array"
import * as Predicate from "effect/Predicate"
import type { Message } from "../types.ts"

/** The keywords that the schema uses to constrain a value. */
interface Rule {
  readonly $ref?: string
  readonly title?: string
  readonly type?: string | ReadonlyArray<string>
  readonly const?: unknown
  readonly minimum?: number
  readonly minItems?: number
  readonly minLength?: number
  readonly required?: ReadonlyArray<string>
  readonly properties?: Readonly<Record<string, Rule>>
  readonly additionalProperties?: boolean | Rule
  readonly items?: Rule
  readonly allOf?: ReadonlyArray<Rule>
  readonly anyOf?: ReadonlyArray<Rule>
  readonly oneOf?: ReadonlyArray<Rule>
  readonly "x-method"?: string
  readonly "x-side"?: string
}

/** A value's fault, or else the keys of it that the rule accounts for. `isOtherVariant` says that a `const` differs. */
type Verdict = { readonly fault: string; readonly isOtherVariant?: boolean } | { readonly keys: ReadonlyArray<string> }

let loaded: Readonly<Record<string, Rule>> | undefined

const definitions = (): Readonly<Record<string, Rule>> =>
  (loaded ??= createRequire(import.meta.url)("@agentclientprotocol/sdk/schema/v2/schema.unstable.json").$defs)

const hasType = (value: unknown, type: string): boolean => {
  if (type === "integer") return Number.isInteger(value)
  return type === (value === null ? "null" : Array.isArray(value) ? "array" : typeof value)
}

const isExtension = (value: unknown): boolean =>
  (Predicate.isObject(value) ? Object.values(value) : [value]).some(
    (each) => typeof each === "string" && each.startsWith("_"),
  )

function ofUnion(variants: ReadonlyArray<Rule>, value: unknown, path: string): Verdict {
  let fault = `${path} is no variant that the schema has`
  let best: { readonly keys: ReadonlyArray<string> } | undefined
  for (const variant of variants) {
    if ((variant.title === "other" || variant.title === "unknown") && !isExtension(value)) continue
    const verdict = judge(variant, value, path)
    if ("keys" in verdict) best = best && best.keys.length >= verdict.keys.length ? best : verdict
    else if (!verdict.isOtherVariant && variant.type !== "null") fault = verdict.fault
  }
  return best ?? { fault }
}

function ofObject(rule: Rule, value: Readonly<Record<string, unknown>>, path: string): Verdict {
  const keys: Array<string> = []
  const { properties = {}, additionalProperties } = rule
  const differs = Object.entries(properties).some(([key, own]) => "const" in own && value[key] !== own.const)
  if (differs) return { fault: `${path} is another variant`, isOtherVariant: true }
  const missing = rule.required?.find((key) => !(key in value))
  if (missing !== undefined) return { fault: `${path} lacks ${missing}` }
  for (const [key, field] of Object.entries(value)) {
    const own = Object.hasOwn(properties, key) ? properties[key] : additionalProperties
    const fault = typeof own === "object" ? faultOf(own, field, `${path}.${key}`) : undefined
    if (fault) return { fault }
    if (own) keys.push(key)
  }
  return { keys }
}

/** What is wrong with a value by the rule's own keywords, other than those for an object's keys. */
function plainFault(
  { type, minimum = -Infinity, minItems = 0, minLength = 0, items }: Rule,
  value: unknown,
  path: string,
): string | undefined {
  if (type && ![type].flat().some((each) => hasType(value, each))) return `${path} is no ${String(type)}`
  if (typeof value === "number" && value < minimum) return `${path} is below ${minimum}`
  if (typeof value === "string" && value.length < minLength) return `${path} is too short`
  if (!Array.isArray(value)) return undefined
  if (value.length < minItems) return `${path} has too few items`
  return items && value.map((item, index) => faultOf(items, item, `${path}[${index}]`)).find(Boolean)
}

function judge(rule: Rule, value: unknown, path: string): Verdict {
  if ("const" in rule && rule.const !== value) return { fault: `${path} is another variant`, isOtherVariant: true }
  const fault = plainFault(rule, value, path)
  if (fault) return { fault }
  const referred = rule.$ref === undefined ? undefined : definitions()[rule.$ref.replace("#/$defs/", "")]
  const variants = rule.anyOf ?? rule.oneOf
  const isAnything = !rule.type && !referred && !variants && !rule.allOf
  const parts: ReadonlyArray<() => Verdict> = [
    () =>
      Predicate.isObject(value)
        ? ofObject(isAnything ? { additionalProperties: true } : rule, value, path)
        : { keys: [] },
    ...[...(referred ? [referred] : []), ...(rule.allOf ?? [])].map((part) => () => judge(part, value, path)),
    ...(variants ? [() => ofUnion(variants, value, path)] : []),
  ]
  const keys: Array<string> = []
  for (const part of parts) {
    const verdict = part()
    if ("fault" in verdict) return verdict
    keys.push(...verdict.keys)
  }
  return { keys }
}

function faultOf(rule: Rule, value: unknown, path: string): string | undefined {
  const verdict = judge(rule, value, path)
  if ("fault" in verdict) return verdict.fault
  const unknown = Predicate.isObject(value) && Object.keys(value).find((key) => !verdict.keys.includes(key))
  return unknown ? `${path} has the key ${unknown}, which the schema does not` : undefined
}

let byMethod: Map<string, Array<[string, Rule]>> | undefined

const ruleFor = (method: string, kind: "Request" | "Notification" | "Response"): Rule | undefined => {
  byMethod ??= new Map(Object.entries(Arr.groupBy(Object.entries(definitions()), ([, rule]) => rule["x-method"] ?? "")))
  return byMethod
    .get(method)
    ?.find(([name, rule]) => name.endsWith(kind) && (rule["x-side"] === "agent") === (kind === "Response"))?.[1]
}

/** What is wrong with a message from the agent. `answering` is the method of the request that a response answers. */
export function schemaFault(
  { id, method, params, result, error }: Message,
  answering: string | undefined,
): string | undefined {
  if (error) return faultOf({ $ref: "#/$defs/Error" }, error, "error")
  if (method === undefined) {
    const rule = answering === undefined ? undefined : ruleFor(answering, "Response")
    return rule && faultOf(rule, result, "result")
  }
  if (method.startsWith("_")) return undefined
  const rule = ruleFor(method, id === undefined ? "Notification" : "Request")
  return rule ? faultOf(rule, params, "params") : `v2 has no ${method} that an agent may send`
}
