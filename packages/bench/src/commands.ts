/** The measures of a terminal's commands, and of the notice that calls the user back. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, readFileSync, watch } from "node:fs"
import { type AddressInfo, createServer } from "node:net"
import { join } from "node:path"
import { ScriptedAgent } from "@acp-lifetime/e2e"
import { installAcpx } from "../../../scripts/installAcpx.ts"
import type { Measure } from "./bench.ts"
import { inRotation, stock, used } from "./contestants.ts"
import type { Home } from "./home.ts"
import { storeJobs } from "./localClient.ts"
import { expectIn, timed, until } from "./timing.ts"

/** Runs OpenCode's background service until `stack` ends. Its default port may belong to the user's own service. */
async function startService(home: Home, stack: AsyncDisposableStack): Promise<void> {
  const { binary, project, home: directory } = home.sandbox
  const listener = createServer().listen(0, "127.0.0.1")
  await once(listener, "listening")
  const { port } = listener.address() as AddressInfo
  await listener[Symbol.asyncDispose]()
  await home.exec(binary, ["service", "set", "port", String(port)])
  const service = spawn(binary, ["serve", "--service"], { cwd: project, env: home.env, stdio: "ignore" })
  const exited = once(service, "exit")
  stack.defer(async () => {
    service.kill()
    await exited
  })
  const registration = join(directory, ".local", "state", "opencode", "service.json")
  await until("OpenCode's service has started", () => existsSync(registration))
}

export const run: Measure = async (bench) => {
  const [acpx, { home }, { home: other }] = await Promise.all([installAcpx(), bench.running(used), bench.stored(stock)])
  await using stack = new AsyncDisposableStack()
  await startService(other, stack)
  const commands = {
    ours: (prompt: string) => home.command("run", prompt),
    service: (prompt: string) => other.exec(other.sandbox.binary, ["run", prompt]),
    acpx: (prompt: string) => other.exec(process.execPath, [acpx, "--agent", "opencode acp", "exec", prompt]),
  }
  const reply = "The short reply."
  const time = (name: keyof typeof commands): Promise<number> => {
    const { marker } = bench.model.script([reply])
    return timed(async () => expectIn(await commands[name](marker), reply))
  }
  for (const name of ["ours", "service"] as const) await time(name)
  await bench.settle()
  await inRotation(["ours", "service", "acpx"] as const, bench.sizes.rounds, async (name) => {
    for (let repeat = 0; repeat < (name === "acpx" ? 1 : bench.sizes.repeats / 3); repeat++)
      bench.samples.add("run", name, await time(name))
  })
}

export const ps: Measure = async (bench) => {
  const { sizes, samples } = bench
  await using home = await bench.newHome()
  const latest = await storeJobs(home, sizes.storedSessions)
  const commands = Object.entries({
    ours: async () => expectIn(await home.command("ps"), latest),
    node: () => home.exec(process.execPath, ["-e", "0"]),
  })
  for (const measure of ["ps", "psWithoutHost"]) {
    await bench.settle()
    await inRotation(commands, (sizes.repeats / 3) * sizes.rounds, async ([name, work]) =>
      samples.add(measure, name, await timed(work)),
    )
    await home.shutDown()
  }
}

export const notice: Measure = async (bench) => {
  await using agent = await ScriptedAgent.start()
  await using home = await bench.newHome()
  const { command, args } = agent.command()
  for (let round = 0; round < bench.sizes.rounds; round++) {
    await home.command("run", "--detach", "Ask me", "--", command, ...args)
    const { run, sessionId } = await agent.nextPrompt()
    await bench.settle()
    const toolCall = { toolCallId: "call", title: `make target-${round}`, kind: "execute" }
    const options = [{ optionId: "once", name: "Allow", kind: "allow_once" }]
    const noticed = Promise.withResolvers<void>()
    const hasNotice = (): boolean => readFileSync(home.notices, "utf8").includes(toolCall.title)
    const watcher = watch(home.notices, () => hasNotice() && noticed.resolve())
    const millis = await timed(() => {
      run.send({ id: sessionId, method: "session/request_permission", params: { sessionId, toolCall, options } })
      return noticed.promise
    }).finally(() => watcher.close())
    bench.samples.add("notice", "ours", millis)
  }
}
