/** `acp-lifetime doctor`: reaches the OpenCode server in the same way as the agent, and reports each step. */
import { authorize, companion, probe } from "@acp-lifetime/opencode/Launcher"
import { methods, outdatedKitError, outdatedKitMessage, rpcId, versionProbe } from "@acp-lifetime/rpc"
import { counted } from "@acp-lifetime/shared/quantities"
import * as Effect from "effect/Effect"
import * as HttpBody from "effect/http/HttpBody"
import * as HttpClient from "effect/http/HttpClient"
import * as HttpClientResponse from "effect/http/HttpClientResponse"
import type { ChildProcessSpawner } from "effect/process/ChildProcessSpawner"
import * as Schema from "effect/Schema"
import { binaryVersion } from "../opencode/binary.ts"
import { type Problem, problem } from "../process/problem.ts"
import { type Finding, firstPrompt, locate, printReport, type Report } from "./report.ts"
import { openServer } from "../opencode/server.ts"
import type { Endpoint, Target } from "../opencode/target.ts"
import { noteIfUntested } from "../opencode/testedVersions.ts"

const Hello = Schema.Union([
  Schema.Struct({ output: methods.hello.output }),
  Schema.Struct({ type: Schema.Literal("rpc.unavailable") }),
])

const RpcAnswer = Schema.Struct({ type: Schema.optionalKey(Schema.String) })

const Plugins = Schema.Struct({
  data: Schema.Array(
    Schema.Struct({
      id: Schema.optionalKey(Schema.String),
      source: Schema.Struct({ path: Schema.optionalKey(Schema.String), target: Schema.optionalKey(Schema.String) }),
      state: Schema.Struct({ status: Schema.String, error: Schema.optionalKey(Schema.String) }),
    }),
  ),
})

const Models = Schema.Struct({ data: Schema.Array(Schema.Unknown) })

/** It is no failure to have no model yet, because an editor offers the login too. */
const modelsFound = (count: number): Finding =>
  count > 0
    ? { status: "ok", subject: "model", text: `OpenCode offers ${counted(count, "model")}.` }
    : {
        status: "note",
        subject: "model",
        text: 'OpenCode has no model yet. Run "opencode auth login" before your first prompt.',
      }

const fenceOff = (target: Target): Finding =>
  target._tag === "Private"
    ? { status: "FAIL", subject: "fence", text: `The plugin in ${companion} is not active. Reinstall acp-lifetime.` }
    : {
        status: "note",
        subject: "fence",
        text: `Off: after Cancel, a plugin's command may still reach the model. To prevent that, add ${JSON.stringify(companion)} to the server's "plugins".`,
      }

const kitUsers = (plugins: ReadonlyArray<string>, directory: string): Finding =>
  plugins.length > 0
    ? { status: "ok", subject: "kit", text: `Used by ${plugins.join(", ")}. These plugins hear of a Cancel at once.` }
    : {
        status: "note",
        subject: "kit",
        text: `No plugin in ${directory} uses withLifetime. That matters only if you write plugins.`,
      }

const whereTheCauseIs = "The cause is in OpenCode's log, by default ~/.local/share/opencode/log/opencode.log."

const checkPlugins = Effect.fnUntraced(
  function* (target: Target, endpoint: Endpoint, directory: string) {
    const client = HttpClient.mapRequest(yield* HttpClient.HttpClient, authorize(endpoint))
    const urlParams = { "location[directory]": directory }
    // The RPC comes first, since it waits for the directory's plugins to load.
    const hello = yield* client
      .post(`${endpoint.url}/api/rpc/${rpcId}/hello`, { urlParams, body: HttpBody.jsonUnsafe({ input: {} }) })
      .pipe(Effect.flatMap(HttpClientResponse.schemaBodyJson(Hello)))
    const probed = yield* client
      .post(`${endpoint.url}/api/rpc/${rpcId}/running`, {
        urlParams,
        body: HttpBody.jsonUnsafe({ input: versionProbe }),
      })
      .pipe(Effect.flatMap(HttpClientResponse.schemaBodyJson(RpcAnswer)))
    const { data } = yield* client
      .get(`${endpoint.url}/api/plugin`, { urlParams })
      .pipe(Effect.flatMap(HttpClientResponse.schemaBodyJson(Plugins)))
    const models = yield* client
      .get(`${endpoint.url}/api/model`, { urlParams })
      .pipe(Effect.flatMap(HttpClientResponse.schemaBodyJson(Models)))
    const { fence, plugins } = "output" in hello ? hello.output : { fence: false, plugins: [] }

    const findings: Array<Finding> = [
      fence ? { status: "ok", subject: "fence", text: "Cancel also stops the commands of plugins." } : fenceOff(target),
      probed.type === outdatedKitError
        ? { status: "FAIL", subject: "kit", text: outdatedKitMessage(plugins) }
        : kitUsers(plugins, directory),
      modelsFound(models.data.length),
    ]
    for (const { id, source, state } of data) {
      if (state.status !== "failed") continue
      const reason = state.error?.split("\n", 1)[0] ?? "no reason given"
      // OpenCode's API gives no cause for a plugin that it could not import.
      const hint = reason === "Plugin failed to load" ? `. ${whereTheCauseIs}` : ""
      findings.push({
        status: "FAIL",
        subject: "plugin",
        text: `${id ?? source.path ?? source.target} failed: ${reason}${hint}`,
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

const serverFlags = (target: Target): ReadonlyArray<string> =>
  target._tag === "Joined"
    ? ["--server", target.endpoint.url]
    : [...(target._tag === "Service" ? ["--service"] : []), "--opencode-bin", locate(target.binary)]

const kinds = { Private: "a private server", Service: "the background service", Joined: "a joined server" }

const checkOpenCode = Effect.fnUntraced(function* (target: Target, { add, hasPassed }: Report) {
  const failure =
    (subject: string) =>
    ({ message }: Problem) =>
      add({ status: "FAIL", subject, text: message })

  if (target._tag !== "Joined") {
    yield* Effect.matchEffect(binaryVersion(target.binary), {
      onSuccess: (version) =>
        add({ status: "ok", subject: "binary", text: `${target.binary} is OpenCode ${version}.` }),
      onFailure: failure("binary"),
    })
  }
  if (!hasPassed()) return

  yield* Effect.gen(function* () {
    const endpoint = yield* (yield* openServer(target)).endpoint
    const version = yield* probe(endpoint)
    yield* add({
      status: "ok",
      subject: "server",
      text: `OpenCode ${version} at ${endpoint.url}, ${kinds[target._tag]}.`,
    })
    yield* Effect.forEach(noteIfUntested(version), add)
    yield* Effect.forEach(yield* checkPlugins(target, endpoint, process.cwd()), add)
  }).pipe(Effect.scoped, Effect.catch(failure("server")))
})

/** Prints the report, and returns whether all checks passed. */
export const examine = (
  target: Target,
  persist: boolean,
): Effect.Effect<boolean, never, ChildProcessSpawner | HttpClient.HttpClient> =>
  printReport((report) => checkOpenCode(target, report), {
    firstRun: [...(target._tag === "Private" && target.binary === "opencode" ? [] : serverFlags(target)), firstPrompt],
    args: ["opencode", ...serverFlags(target), ...(persist ? ["--persist"] : [])],
    env: target._tag === "Joined" && target.endpoint.password ? { OPENCODE_PASSWORD: "<password>" } : undefined,
  })
