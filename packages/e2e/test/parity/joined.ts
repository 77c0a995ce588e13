/** One real server that our command joins, so that a test can have several editors and look behind them. */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import { afterAll, beforeAll } from "vitest"
import {
  createSandbox,
  Editor,
  lifetimeAgent,
  type Log,
  type OpenCodeServer,
  type Sandbox,
  type SandboxOptions,
  type ScriptedModel,
  type ServerEvent,
  startModel,
  startServer,
} from "../../src/index.ts"

export interface Joined {
  readonly model: ScriptedModel
  readonly sandbox: Sandbox
  readonly server: OpenCodeServer
  readonly events: Log<ServerEvent>
  /** An editor that opts in to nothing. */
  readonly editor: Editor
  /** A further editor, with an agent of its own. */
  connect(capabilities?: Acp.ClientCapabilities): Promise<Editor>
}

/** The result is filled in before the calling file's first test. */
export function useJoined(options: Omit<SandboxOptions, "model">): Joined {
  const resources = new AsyncDisposableStack()
  const joined = {} as Joined

  beforeAll(async () => {
    const model = resources.use(await startModel())
    const sandbox = resources.use(await createSandbox({ ...options, model }))
    const server = resources.use(await startServer(sandbox))
    async function connect(capabilities?: Acp.ClientCapabilities): Promise<Editor> {
      const editor = new Editor(lifetimeAgent(sandbox, { server }))
      await editor.initialize(capabilities)
      return editor
    }
    const [editor, events] = [resources.use(await connect()), await server.events()]
    Object.assign(joined, { model, sandbox, server, events, editor, connect } satisfies Joined)
  })
  afterAll(() => resources.disposeAsync())

  return joined
}
