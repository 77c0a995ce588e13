/** Shorthands for the model's replies, and for what they should lead to. */
import { randomUUID } from "node:crypto"
import { rm } from "node:fs/promises"
import { join } from "node:path"
import type { PermissionRule, Reply, Sandbox, ScriptedModel, Step } from "../../src/index.ts"
import type { Item } from "./screen.ts"

export const text = (text: string) => ({ type: "text" as const, text })

export const ask = (action: string, resource = "*"): PermissionRule => ({ action, resource, effect: "ask" })

export const shell = (command: string, options: object = {}): Step => ({
  tool: "shell",
  input: { command, ...options },
})

/** One tool call, then the end of the turn. */
export const calling = (tool: string, input: object): Array<Reply> => [{ tool, input }, "Done"]

/** A shell command that runs until the test lets it finish, or removes the sandbox. */
export async function gatedJob(sandbox: Sandbox): Promise<{ command: string; finish(): Promise<void> }> {
  const gate = await sandbox.write(`gate-${randomUUID()}`, "")
  return { command: `while [ -e '${gate}' ]; do sleep 0.1; done`, finish: () => rm(gate) }
}

/** A call that starts a subagent, which gets these replies. */
export function subagent(
  model: ScriptedModel,
  title: string,
  replies: ReadonlyArray<Reply>,
  options: object = {},
): Step {
  const prompt = model.script(replies).marker
  return { tool: "subagent", input: { agent: "general", description: title, prompt, ...options } }
}

/** The configuration without which a subagent can neither start another nor ask a question. */
export const nestedSubagents = {
  experimental: { subagent_depth: 3 },
  agents: {
    general: { permissions: ["subagent", "question"].map((action) => ({ action, resource: "*", effect: "allow" })) },
  },
}

const colours = ["Red", "Blue"].map((label) => ({ label, description: `The colour ${label}` }))

export const question: Step = {
  tool: "question",
  input: {
    questions: [
      { header: "Wall", question: "Which colour?", options: colours },
      { header: "Doors", question: "Which colours?", options: colours, multiple: true },
    ],
  },
}

export const summary = "## Objective\nPaint the wall"

/** Answers the next requests, which carry no marker when OpenCode compacts. */
export function answerNext(model: ScriptedModel, replies: ReadonlyArray<Reply>): void {
  const script = model.script(replies, {
    when: ({ body }): boolean => script.requests.length < replies.length && body.tools !== undefined,
  })
}

export const png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="

export const ofType = (items: ReadonlyArray<Item>, type: string): Array<Item> =>
  items.filter((item) => item.type === type)

export const permissions = (items: ReadonlyArray<Item>): Array<Item> => ofType(items, "session/request_permission")

/** The text of each message, whoever wrote it. */
export const said = (items: ReadonlyArray<Item>): Array<string> =>
  items
    .filter(({ type }) => type.endsWith("_message"))
    .map(({ content }) => (content as Array<{ text?: string }>).map((block) => block.text ?? "").join(""))

/** A replay without the typed `/compact`, which only acp-lifetime shows. */
export const withoutCompact = (items: ReadonlyArray<Item>): Array<Item> =>
  items.filter((item) => said([item])[0] !== "/compact")

/** A plugin whose tool `plan` puts its input into the result's `metadata.acp`. */
export const planPlugin = join(import.meta.dirname, "plan-plugin")
