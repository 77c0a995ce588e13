/** Checks an agent's messages against the ACP SDK's JSON schema. */
import schema from "@agentclientprotocol/sdk/schema/v1/schema.unstable.json" with { type: "json" }
import { Ajv2020 } from "ajv/dist/2020.js"

const ajv = new Ajv2020({ strict: false, validateFormats: false }).addSchema({ $defs: schema.$defs }, "acp")
const definitions = Object.entries(schema.$defs as Record<string, { "x-method"?: string; "x-side"?: string }>)

// The schema's top-level unions accept any object as an extension message, so each method is checked by its own type.
function definitionOf(method: string, kind: "Request" | "Notification" | "Response"): string | undefined {
  const sides = kind === "Response" ? ["agent"] : ["client", "protocol"]
  return definitions.find(
    ([name, entry]) => name.endsWith(kind) && entry["x-method"] === method && sides.includes(entry["x-side"] ?? ""),
  )?.[0]
}

// OpenCode's extension methods lack the underscore that ACP asks for.
const isExtension = (method: string) => method.startsWith("_") || method.startsWith("opencode/")

function check(definition: string, value: unknown): string | undefined {
  if (ajv.validate(`acp#/$defs/${definition}`, value)) return undefined
  const problems = new Set(ajv.errors?.map((error) => `${error.instancePath || "/"} ${error.message}`))
  return `not a valid ${definition}: ${[...problems].join("; ")}`
}

/**
 * Says what is wrong with a message from an agent, or returns `undefined` if it is valid.
 * `answering` is the method of the open request that has the message's id, if there is one.
 */
export function violation(message: unknown, answering?: string): string | undefined {
  if (typeof message !== "object" || message === null || !("jsonrpc" in message) || message.jsonrpc !== "2.0") {
    return "not a JSON-RPC 2.0 message"
  }
  if ("method" in message) {
    if (typeof message.method !== "string") return "the method is not a string"
    if (isExtension(message.method)) return undefined
    const kind = "id" in message ? "Request" : "Notification"
    const definition = definitionOf(message.method, kind)
    if (!definition) return `${message.method} is not a ${kind.toLowerCase()} that an agent may send`
    return check(definition, "params" in message ? message.params : undefined)
  }
  if (!("id" in message)) return "neither a method nor an id"
  if ("result" in message === "error" in message) return "a response needs exactly one of result and error"
  if ("error" in message && (message.id === null || answering !== undefined)) return check("Error", message.error)
  if (answering === undefined) return "it answers no open request"
  const definition = definitionOf(answering, "Response")
  return definition && "result" in message ? check(definition, message.result) : undefined
}
