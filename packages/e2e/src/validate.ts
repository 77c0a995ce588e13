/** Checks an agent's messages against the ACP SDK's JSON schema. */
import { createRequire } from "node:module"
import { Ajv2020 } from "ajv/dist/2020.js"

/** A version of ACP. */
export type Version = 1 | 2

type Definitions = Readonly<Record<string, { "x-method"?: string; "x-side"?: string }>>

const ajv = new Ajv2020({ strict: false, validateFormats: false })
const loaded = new Map<Version, Definitions>()

function definitionsOf(version: Version): Definitions {
  const known = loaded.get(version)
  if (known) return known
  const path = `@agentclientprotocol/sdk/schema/v${version}/schema.unstable.json`
  const { $defs } = createRequire(import.meta.url)(path) as { $defs: Definitions }
  ajv.addSchema({ $defs }, `v${version}`)
  loaded.set(version, $defs)
  return $defs
}

// The schema's top-level unions accept any object as an extension message, so each method is checked by its own type.
function definitionOf(
  version: Version,
  method: string,
  kind: "Request" | "Notification" | "Response",
): string | undefined {
  const sides = kind === "Response" ? ["agent"] : ["client", "protocol"]
  return Object.entries(definitionsOf(version)).find(
    ([name, entry]) => name.endsWith(kind) && entry["x-method"] === method && sides.includes(entry["x-side"] ?? ""),
  )?.[0]
}

// The extension methods of OpenCode and Qwen Code lack the underscore that ACP asks for.
const isExtension = (method: string) => /^(_|opencode\/|craft\/|qwen\/)/.test(method)

function check(version: Version, definition: string, value: unknown): string | undefined {
  definitionsOf(version)
  if (ajv.validate(`v${version}#/$defs/${definition}`, value)) return undefined
  const problems = new Set(ajv.errors?.map((error) => `${error.instancePath || "/"} ${error.message}`))
  return `not a valid ${definition}: ${[...problems].join("; ")}`
}

/**
 * Says what is wrong with a message from an agent, or returns `undefined` if it is valid.
 * `answering` is the method of the open request that has the message's id, if there is one.
 */
export function violation(message: unknown, answering?: string, version: Version = 1): string | undefined {
  if (typeof message !== "object" || message === null || !("jsonrpc" in message) || message.jsonrpc !== "2.0") {
    return "not a JSON-RPC 2.0 message"
  }
  if ("method" in message) {
    if (typeof message.method !== "string") return "the method is not a string"
    if (isExtension(message.method)) return undefined
    const kind = "id" in message ? "Request" : "Notification"
    const definition = definitionOf(version, message.method, kind)
    if (!definition) return `${message.method} is not a ${kind.toLowerCase()} that an agent may send`
    return check(version, definition, "params" in message ? message.params : undefined)
  }
  if (!("id" in message)) return "neither a method nor an id"
  if ("result" in message === "error" in message) return "a response needs exactly one of result and error"
  if ("error" in message && (message.id === null || answering !== undefined))
    return check(version, "Error", message.error)
  if (answering === undefined) return "it answers no open request"
  const definition = definitionOf(version, answering, "Response")
  return definition && "result" in message ? check(version, definition, message.result) : undefined
}
