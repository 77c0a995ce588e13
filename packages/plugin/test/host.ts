/** Plays the host over plain HTTP, against a real server. */
import { join } from "node:path"
import { createSandbox, Latch, type SandboxOptions, startModel, startServer } from "@acp-lifetime/e2e"
import { type Input, metadataKey, rpcId } from "@acp-lifetime/rpc"

export const fixture = (name: string): string => join(import.meta.dirname, "fixtures", name)

export type Host = Awaited<ReturnType<typeof startHost>>

export async function startHost(plugins: NonNullable<SandboxOptions["plugins"]>) {
  const model = await startModel()
  const sandbox = await createSandbox({ model, plugins })
  const server = await startServer(sandbox)
  const events = await server.events()
  const at = (directory: string) => new URLSearchParams({ "location[directory]": directory }).toString()

  const rpc = async <A>(id: string, method: string, input: object, directory = sandbox.project): Promise<A> =>
    (await server.api<{ output: A }>("POST", `/api/rpc/${id}/${method}?${at(directory)}`, { input })).output

  async function session(directory = sandbox.project) {
    const created = await server.api<{ data: { id: string } }>("POST", "/api/session", { location: { directory } })
    const sessionID = created.data.id
    const path = `/api/session/${sessionID}`
    const call = <A>(id: string, method: string, input = {}) => rpc<A>(id, method, { sessionID, ...input }, directory)
    const begin = (command: string) => call(rpcId, "begin", { command })
    const announce = (intent: Input<"interrupt">["intent"] = "cancel", fence = true) =>
      call<{ heard: boolean }>(rpcId, "interrupt", { intent, fence })
    const interrupt = () => server.api("POST", `${path}/interrupt`)
    const wait = () => server.api("POST", `/api/experimental/session/${sessionID}/wait`)
    const notes = () => call<Array<string>>("probe", "read")

    /** Posts a command as another client would, with no `begin`. */
    function post(name: string, text = "") {
      const request = new AbortController()
      const done = fetch(new URL(`${path}/command`, server.url), {
        method: "POST",
        headers: {
          authorization: `Basic ${btoa(`opencode:${sandbox.password}`)}`,
          "content-type": "application/json",
          connection: "close",
        },
        body: JSON.stringify({ name, text }),
        signal: request.signal,
      }).then(
        async (response) => ({ status: response.status, body: await response.text() }),
        (error: unknown) => ({ status: 0, body: String(error) }),
      )
      return { done, drop: () => request.abort() }
    }

    return {
      id: sessionID,
      call,
      begin,
      announce,
      interrupt,
      wait,
      post,
      notes,
      command: (name: string, text?: string) => begin(name).then(() => post(name, text)),
      /** The whole of the host's stop. */
      async stop(intent?: Input<"interrupt">["intent"]) {
        const answer = await announce(intent)
        await interrupt()
        return answer
      },
      prompt: (text: string, metadata: object = { [metadataKey]: {} }) =>
        server.api("POST", `${path}/prompt`, { text, metadata }),
      synthetic: (text: string, metadata: object = {}) => server.api("POST", `${path}/synthetic`, { text, metadata }),
      remove: () => server.api("DELETE", path),
      until: (entry: string, count = 1) => call("probe", "until", { entry, count }),
      open: () => call("probe", "open"),
      hooks: async () => (await notes()).filter((entry) => entry.startsWith("hook")).sort(),
    }
  }

  /** A script whose every reply hangs. */
  const hanging = () => model.script(() => ["Working", { hold: new Latch() }])

  return {
    model,
    sandbox,
    server,
    events,
    rpc,
    session,
    hanging,
    commands: async () =>
      (await server.api<{ data: Array<object> }>("GET", `/api/command?${at(sandbox.project)}`)).data,
    /** Returns once the kit has acted on every event so far, by sending one more interruption down the same path. */
    async settled(directory?: string) {
      const scratch = await session(directory)
      const script = hanging()
      await scratch.prompt(script.marker)
      await script.request()
      await scratch.interrupt()
      await scratch.until("hook promise cancel")
    },
    async close() {
      await server.close()
      await Promise.all([sandbox.close(), model.close()])
    },
  }
}
