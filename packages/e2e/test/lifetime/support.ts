/** A server with the kit's fixture plugins, whose gaps last until a test ends them, and editors that join it. */
import { join } from "node:path"
import { fixture } from "../../../plugin/test/host.ts"
import {
  createSandbox,
  Editor,
  installOpenCode,
  lifetimeAgent,
  type SandboxOptions,
  startModel,
  startServer,
} from "../../src/index.ts"

export const executors = join(import.meta.dirname, "fixtures", "executors")

export type Stage = Awaited<ReturnType<typeof startStage>>

export async function startStage(
  plugins: ReadonlyArray<string>,
  options: Partial<SandboxOptions> = {},
  version?: string,
) {
  const model = await startModel()
  const sandbox = await createSandbox({
    model,
    plugins: [...["probe", ...plugins].map(fixture), executors],
    ...options,
  })
  const server = await startServer({ ...sandbox, binary: await installOpenCode(version) })
  const events = await server.events()
  const at = new URLSearchParams({ "location[directory]": sandbox.project }).toString()

  async function connect(agent = lifetimeAgent) {
    const editor = new Editor(agent(sandbox, { server }))
    await editor.initialize()
    return editor
  }
  const editor = await connect()

  async function session(on = editor, cwd = sandbox.project) {
    const { sessionId: id } = await on.newSession({ cwd })
    const probe = async <A>(method: string, input = {}) => {
      const body = { input: { sessionID: id, ...input } }
      return (await server.api<{ output: A }>("POST", `/api/rpc/probe/${method}?${at}`, body)).output
    }
    const notes = () => probe<Array<string>>("read")
    return {
      id,
      probe,
      prompt: (text: string) => on.prompt(id, text),
      text: () => on.text(id),
      /** What the fixtures have noted for this session. */
      notes,
      hooks: async () => (await notes()).filter((note) => note.startsWith("hook")).toSorted(),
      until: (entry: string, count = 1) => probe("until", { entry, count }),
      endGap: () => probe("open"),
      /** The server's events of this type so far. */
      events: (type: string) => events.entries.filter((event) => event.type === type && event.data.sessionID === id),
    }
  }

  return {
    model,
    sandbox,
    server,
    events,
    editor,
    connect,
    session,
    async close() {
      await editor.close()
      await server.close()
      await Promise.all([sandbox.close(), model.close()])
    },
  }
}
