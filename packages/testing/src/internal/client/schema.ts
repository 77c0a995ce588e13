/**
 * Checks an agent's messages against the JSON schemas of the ACP SDK.
 *
 * The check of v1 follows JSON Schema. The check of v2 is stricter, because that schema leaves every object and union
 * open for later versions and so would pass almost anything. In v2, a key or a variant that the schema does not name is
 * a fault, unless the variant begins with an underscore, as the name of an extension must.
 */
import { createRequire } from "node:module"
import * as Predicate from "effect/Predicate"
import type { Message } from "./types.ts"

/** A version of ACP. */
export type Version = 1 | 2

/** The keywords that the schemas use to constrain a value. */
interface Rule {
  readonly $ref?: string
  readonly title?: string
  readonly type?: string | ReadonlyArray<string>
  readonly const?: unknown
  readonly minimum?: number
  readonly maximum?: number
  readonly minItems?: number
  readonly minLength?: number
  readonly maxLength?: number
  readonly required?: ReadonlyArray<string>
  readonly properties?: Readonly<Record<string, Rule>>
  readonly propertyNames?: Rule
  readonly additionalProperties?: boolean | Rule
  readonly items?: Rule
  readonly allOf?: ReadonlyArray<Rule>
  readonly anyOf?: ReadonlyArray<Rule>
  readonly oneOf?: ReadonlyArray<Rule>
  readonly not?: Rule
  readonly if?: Rule
  readonly then?: Rule
  readonly "x-method"?: string
  readonly "x-side"?: string
}

/** The fault of a value, or else those of its keys that the rule names. `isOtherVariant` says that a `const` differs. */
type Verdict = { readonly fault: string; readonly isOtherVariant?: boolean } | { readonly keys: ReadonlyArray<string> }

const hasType = (value: unknown, type: string): boolean => {
  if (type === "integer") return Number.isInteger(value)
  return type === (value === null ? "null" : Array.isArray(value) ? "array" : typeof value)
}

const isExtensionVariant = (value: unknown): boolean =>
  (Predicate.isObject(value) ? Object.values(value) : [value]).some(
    (each) => typeof each === "string" && each.startsWith("_"),
  )

/** Checks the keywords that refer to no other rule. */
function simpleFault(rule: Rule, value: unknown, path: string): string | undefined {
  const { type, minimum = -Infinity, maximum = Infinity, minItems = 0, minLength = 0, maxLength = Infinity } = rule
  if (type && ![type].flat().some((each) => hasType(value, each))) return `${path} is no ${String(type)}`
  if (typeof value === "number" && value < minimum) return `${path} is below ${minimum}`
  if (typeof value === "number" && value > maximum) return `${path} is above ${maximum}`
  if (typeof value === "string" && value.length < minLength) return `${path} is too short`
  if (typeof value === "string" && value.length > maxLength) return `${path} is too long`
  return Array.isArray(value) && value.length < minItems ? `${path} has too few items` : undefined
}

class Validator {
  readonly definitions: Readonly<Record<string, Rule>>
  readonly #isStrict: boolean

  constructor(definitions: Readonly<Record<string, Rule>>, isStrict: boolean) {
    this.definitions = definitions
    this.#isStrict = isStrict
  }

  faultOf(rule: Rule, value: unknown, path: string): string | undefined {
    const verdict = this.#judge(rule, value, path)
    if ("fault" in verdict) return verdict.fault
    if (!this.#isStrict || !Predicate.isObject(value)) return undefined
    const unknown = Object.keys(value).find((key) => !verdict.keys.includes(key))
    return unknown && `${path} has the key ${unknown}, which the schema does not`
  }

  #judge(rule: Rule, value: unknown, path: string): Verdict {
    if ("const" in rule && rule.const !== value) return { fault: `${path} is another variant`, isOtherVariant: true }
    const fault = simpleFault(rule, value, path) ?? this.#itemFault(rule, value, path)
    if (fault) return { fault }
    const own = Predicate.isObject(value) ? this.#judgeObject(rule, value, path) : { keys: [] }
    if ("fault" in own) return own
    if (rule.not && this.#matches(rule.not, value)) return { fault: `${path} is another variant`, isOtherVariant: true }

    const referred = rule.$ref === undefined ? undefined : this.definitions[rule.$ref.replace("#/$defs/", "")]
    const conditional = rule.if && this.#matches(rule.if, value) ? rule.then : undefined
    const keys = [...own.keys]
    for (const part of [referred, ...(rule.allOf ?? []), conditional]) {
      if (!part) continue
      const verdict = this.#judge(part, value, path)
      if ("fault" in verdict) return verdict
      keys.push(...verdict.keys)
    }
    const variants = rule.anyOf ?? rule.oneOf
    const union = variants ? this.#judgeUnion(variants, value, path) : { keys: [] }
    return "fault" in union ? union : { keys: [...keys, ...union.keys] }
  }

  /** Tests a condition of the schema. A condition names only the keys that it is about, so this is never strict. */
  #matches(condition: Rule, value: unknown): boolean {
    return new Validator(this.definitions, false).faultOf(condition, value, "") === undefined
  }

  #itemFault({ items }: Rule, value: unknown, path: string): string | undefined {
    if (!items || !Array.isArray(value)) return undefined
    return value.map((item, index) => this.faultOf(items, item, `${path}[${index}]`)).find(Boolean)
  }

  #judgeObject(rule: Rule, value: Readonly<Record<string, unknown>>, path: string): Verdict {
    const allowsAnyKey = !(rule.type ?? rule.$ref ?? rule.anyOf ?? rule.oneOf ?? rule.allOf ?? rule.properties)
    const { properties = {}, required = [], propertyNames, additionalProperties = allowsAnyKey } = rule
    const differs = Object.entries(properties).some(
      ([key, own]) => "const" in own && value[key] !== own.const && (key in value || required.includes(key)),
    )
    if (differs) return { fault: `${path} is another variant`, isOtherVariant: true }
    const missing = required.find((key) => !(key in value))
    if (missing !== undefined) return { fault: `${path} lacks ${missing}` }
    const keys: Array<string> = []
    for (const [key, field] of Object.entries(value)) {
      const own = Object.hasOwn(properties, key) ? properties[key] : additionalProperties
      const fault =
        (propertyNames && this.faultOf(propertyNames, key, `a key of ${path}`)) ??
        (typeof own === "object" ? this.faultOf(own, field, `${path}.${key}`) : undefined)
      if (fault) return { fault }
      if (own) keys.push(key)
    }
    return { keys }
  }

  #judgeUnion(variants: ReadonlyArray<Rule>, value: unknown, path: string): Verdict {
    let fault = `${path} is no variant that the schema has`
    let best: { readonly keys: ReadonlyArray<string> } | undefined
    for (const variant of variants) {
      const isCatchAll = variant.title === "other" || variant.title === "unknown"
      if (this.#isStrict && isCatchAll && !isExtensionVariant(value)) continue
      const verdict = this.#judge(variant, value, path)
      if ("keys" in verdict) best = best && best.keys.length >= verdict.keys.length ? best : verdict
      else if (!verdict.isOtherVariant && variant.type !== "null") fault = verdict.fault
    }
    return best ?? { fault }
  }
}

const validators = new Map<Version, Validator>()

function validatorOf(version: Version): Validator {
  const path = `@agentclientprotocol/sdk/schema/v${version}/schema.unstable.json`
  const validator = validators.get(version) ?? new Validator(createRequire(import.meta.url)(path).$defs, version === 2)
  validators.set(version, validator)
  return validator
}

/** The top-level unions of a schema accept any object as an extension, so each method is checked by its own type. */
function definitionOf(version: Version, method: string, kind: string): string | undefined {
  const { definitions } = validatorOf(version)
  const sides = kind === "Response" ? ["agent"] : ["client", "protocol"]
  return Object.entries(definitions).find(
    ([name, rule]) => rule["x-method"] === method && name.endsWith(kind) && sides.includes(rule["x-side"] ?? ""),
  )?.[0]
}

function check(version: Version, definition: string, value: unknown, path: string): string | undefined {
  const fault = validatorOf(version).faultOf({ $ref: definition }, value, path)
  return fault && `a frame is no valid ${definition}: ${fault}`
}

/** In v1, the extension methods of OpenCode and Qwen Code lack the underscore that ACP asks for. */
const extensionMethods = { 1: /^(_|opencode\/|craft\/|qwen\/)/, 2: /^_/ }

/**
 * Says what is wrong with a message from an agent, or returns `undefined` if the message is valid. `answering` is the
 * method of the open request that has the message's id, if there is such a request.
 */
export function schemaFault(message: Message, answering?: string, version: Version = 1): string | undefined {
  if (!Predicate.hasProperty(message, "jsonrpc") || message.jsonrpc !== "2.0") return "a frame is not JSON-RPC 2.0"
  const { id, method, params, result, error } = message
  if (method !== undefined) {
    if (typeof method !== "string") return "a method is not a string"
    if (extensionMethods[version].test(method)) return undefined
    const definition = definitionOf(version, method, id === undefined ? "Notification" : "Request")
    if (!definition) return `v${version} has no ${method} that an agent may send`
    return check(version, definition, params, "params")
  }
  if (id === undefined) return "a frame has neither a method nor an id"
  if ((result === undefined) === (error === undefined)) return "a response needs exactly one of result and error"
  if (error !== undefined && (id === null || answering !== undefined)) return check(version, "Error", error, "error")
  if (answering === undefined) return `no open request has the id ${String(id)}: it was answered twice, or never sent`
  const definition = definitionOf(version, answering, "Response")
  return definition && check(version, definition, result, "result")
}
