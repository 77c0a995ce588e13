/** One real OpenCode server for a test file, with its scripted model. */
import { join } from "node:path"
import {
  createSandbox,
  installOpenCode,
  messageText,
  type ModelRequest,
  type OpenCodeServer,
  opencodeVersion,
  type Sandbox,
  type SandboxOptions,
  type ScriptedModel,
  startModel,
  startServer,
} from "@acp-lifetime/e2e"

/** The releases that the suite's core runs on: the pinned one, and the oldest that is supported. */
export const versions = [...new Set([opencodeVersion, "2.1.2"])]

export interface World extends AsyncDisposable {
  readonly model: ScriptedModel
  readonly sandbox: Sandbox
  readonly server: OpenCodeServer
}

/** The one shell command that needs the user's permission. */
export const guarded = { tool: "shell", input: { command: "echo guarded" } }

/** It has the template command `/say`, and `/rounds` and `/clock` from the fixtures. */
export async function startWorld(version = opencodeVersion, options: Partial<SandboxOptions> = {}): Promise<World> {
  await using stack = new AsyncDisposableStack()
  const model = stack.use(await startModel())
  const created = await createSandbox({
    model,
    plugins: [
      { package: join(import.meta.dirname, "fixtures", "rounds"), options: { model: `${model.url}/chat/completions` } },
      join(import.meta.dirname, "fixtures", "clock"),
    ],
    commands: { say: { template: "$ARGUMENTS" } },
    permissions: [{ action: "shell", resource: guarded.input.command, effect: "ask" }],
    ...options,
  })
  const sandbox = { ...stack.use(created), binary: await installOpenCode(version) }
  // The backend runs in the test's own process, and saves copies of files there before it restores any.
  process.env.ACP_LIFETIME_STATE_DIR = join(sandbox.root, "state")
  const server = stack.use(await startServer(sandbox))
  const owned = stack.move()
  return { model, sandbox, server, [Symbol.asyncDispose]: () => owned.disposeAsync() }
}

/** A shell call that runs until the file `name` appears in the session's directory. */
export const shellUntil = (name: string, input: { readonly background?: boolean } = {}) => ({
  tool: "shell",
  input: { command: `until [ -e ${name} ]; do sleep 0.05; done; echo finished`, ...input },
})

/** The conversation that the model was sent, one line for each message, without the scripts' markers. */
export const conversation = (request: ModelRequest | undefined): ReadonlyArray<string> =>
  (request?.messages ?? [])
    .filter(({ role }) => role !== "system")
    .map((message) => `${message.role}: ${messageText(message).replaceAll(/script-\w+/g, "")}`.trim())
