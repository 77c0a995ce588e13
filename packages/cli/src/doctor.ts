/** `acp-lifetime doctor`: takes the agent's own way to the server, and reports each step. */
import { methods, rpcId } from "@acp-lifetime/rpc"
import * as Console from "effect/Console"
import * as Effect from "effect/Effect"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as References from "effect/References"
import * as Schema from "effect/Schema"
import { existsSync } from "node:fs"
import { delimiter, resolve } from "node:path"
import { binaryVersion } from "./binary.ts"
import { describeHosts } from "./host/manage.ts"
import { companion } from "./private-server.ts"
import { authorize, probe } from "./probe.ts"
import { type Problem, problem } from "./problem.ts"
import { openServer } from "./server.ts"
import type { Endpoint, Target } from "./target.ts"

interface Finding {
  readonly status: "ok" | "note" | "FAIL"
  readonly subject: string
  readonly text: string
}

const Hello = Schema.Union([
  Schema.Struct({ output: methods.hello.output }),
  Schema.Struct({ type: Schema.Literal("rpc.unavailable") }),
])

const Plugins = Schema.Struct({
  data: Schema.Array(
    Schema.Struct({
      id: Schema.optionalKey(Schema.String),
      source: Schema.Struct({ path: Schema.optionalKey(Schema.String), target: Schema.optionalKey(Schema.String) }),
      state: Schema.Struct({ status: Schema.String, error: Schema.optionalKey(Schema.String) }),
    }),
  ),
})

const fenceOff = (target: Target): Finding =>
  target._tag === "Private"
    ? { status: "FAIL", subject: "fence", text: `The plugin in ${companion} is not active. Reinstall acp-lifetime.` }
    : {
        status: "note",
        subject: "fence",
        text: `Off: after Cancel, a plugin without the kit may still reach the model. Add ${JSON.stringify(companion)} to the server's "plugins".`,
      }

const checkPlugins = Effect.fnUntraced(
  function* (target: Target, endpoint: Endpoint, directory: string) {
    const client = HttpClient.mapRequest(yield* HttpClient.HttpClient, authorize(endpoint))
    const urlParams = { "location[directory]": directory }
    // The RPC comes first, since it waits for the directory's plugins to load.
    const hello = yield* client
      .post(`${endpoint.url}/api/rpc/${rpcId}/hello`, { urlParams, body: HttpBody.jsonUnsafe({ input: {} }) })
      .pipe(Effect.flatMap(HttpClientResponse.schemaBodyJson(Hello)))
    const { data } = yield* client
      .get(`${endpoint.url}/api/plugin`, { urlParams })
      .pipe(Effect.flatMap(HttpClientResponse.schemaBodyJson(Plugins)))
    const { fence, plugins } = "output" in hello ? hello.output : { fence: false, plugins: [] }

    const findings: Array<Finding> = [
      fence ? { status: "ok", subject: "fence", text: "Active." } : fenceOff(target),
      plugins.length > 0
        ? { status: "ok", subject: "kit", text: `Used by ${plugins.join(", ")}.` }
        : { status: "note", subject: "kit", text: `No plugin in ${directory} uses it.` },
    ]
    for (const { id, source, state } of data) {
      if (state.status !== "failed") continue
      const reason = state.error?.split("\n", 1)[0] ?? "no reason given"
      findings.push({
        status: "FAIL",
        subject: "plugin",
        text: `${id ?? source.path ?? source.target} failed: ${reason}`,
      })
    }
    return findings
  },
  Effect.timeout("60 seconds"),
  (effect, _target, _endpoint, directory) =>
    Effect.mapError(effect, () =>
      problem(`OpenCode could not load ${directory}. Run this in a project that the server can read.`),
    ),
)

const checkHosts: Effect.Effect<ReadonlyArray<Finding>> = Effect.promise(() =>
  describeHosts().then(
    (lines) => lines.map((text): Finding => ({ status: "note", subject: "host", text })),
    ({ message }: Error) => [{ status: "FAIL", subject: "host", text: message }],
  ),
)

const locate = (binary: string): string =>
  (process.env.PATH ?? "")
    .split(delimiter)
    .map((directory) => resolve(directory, binary))
    .find((path) => existsSync(path)) ?? binary

const serverFlags = (target: Target): ReadonlyArray<string> =>
  target._tag === "Joined"
    ? ["--server", target.endpoint.url]
    : [...(target._tag === "Service" ? ["--service"] : []), "--opencode-bin", locate(target.binary)]

/** The paths are absolute, because an editor that is started from the desktop lacks the shell's `PATH`. */
const editorSetting = (target: Target, persist: boolean): string => {
  const agent = {
    type: "custom",
    command: process.execPath,
    args: [resolve(process.argv[1] ?? ""), "opencode", ...serverFlags(target), ...(persist ? ["--persist"] : [])],
    env: target._tag === "Joined" && target.endpoint.password ? { OPENCODE_PASSWORD: "<password>" } : undefined,
  }
  return JSON.stringify({ agent_servers: { "acp-lifetime": agent } }, null, 2)
}

const kinds = { Private: "a private server", Service: "the background service", Joined: "a joined server" }

/** Prints the report, and returns whether all checks passed. */
export const examine = Effect.fnUntraced(
  function* (
    target: Target,
    persist: boolean,
  ): Effect.fn.Return<boolean, never, ChildProcessSpawner | HttpClient.HttpClient> {
    let passed = true
    const report = ({ status, subject, text }: Finding): Effect.Effect<void> => {
      passed &&= status !== "FAIL"
      return Console.log(`${status.padEnd(5)} ${subject.padEnd(7)} ${text}`)
    }
    const failure =
      (subject: string) =>
      ({ message }: Problem) =>
        report({ status: "FAIL", subject, text: message })

    if (target._tag !== "Joined") {
      yield* Effect.matchEffect(binaryVersion(target.binary), {
        onSuccess: (version) =>
          report({ status: "ok", subject: "binary", text: `${target.binary} is OpenCode ${version}.` }),
        onFailure: failure("binary"),
      })
    }
    if (!passed) return false

    yield* Effect.gen(function* () {
      const endpoint = yield* (yield* openServer(target)).endpoint
      const version = yield* probe(endpoint)
      yield* report({
        status: "ok",
        subject: "server",
        text: `OpenCode ${version} at ${endpoint.url}, ${kinds[target._tag]}.`,
      })
      yield* Effect.forEach(yield* checkPlugins(target, endpoint, process.cwd()), report)
    }).pipe(Effect.scoped, Effect.catch(failure("server")))

    if (passed) yield* Effect.forEach(yield* checkHosts, report)
    if (passed)
      yield* Console.log(
        `\nFor Zed's settings.json, or without "type" for JetBrains' acp.json:\n${editorSetting(target, persist)}`,
      )
    return passed
  },
  // A failure is part of the report, so it is not logged as well, unless the user asked for debug logs.
  Effect.updateService(References.MinimumLogLevel, (level) => (level === "Info" ? "Fatal" : level)),
)
