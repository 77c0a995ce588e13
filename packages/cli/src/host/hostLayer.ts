/** Puts together the Layers of the user's host. */
import { AcpTranslation } from "@acp-lifetime/acp"
import { Journal, Lifetime, Sessions } from "@acp-lifetime/core"
import { Host, Launches, ShellCheck } from "@acp-lifetime/host"
import { Unattended } from "@acp-lifetime/unattended"
import * as Layer from "effect/Layer"
import { version } from "../../../../package.json" with { type: "json" }
import { userStore } from "../store/userStore.ts"
import { telemetryIfWanted } from "../telemetry/loadIfEnabled.ts"
import { backendFor } from "./backendFor.ts"

export const hostLayer = Host.layer().pipe(
  Layer.provideMerge([Unattended.layer({ jobs: { shell: ShellCheck.inLaunch } }), AcpTranslation.layer]),
  Layer.provideMerge(Lifetime.layer),
  Layer.provideMerge(Launches.layer({ backendFor })),
  Layer.provide(Journal.layer),
  Layer.provide([userStore("host"), Layer.succeed(Sessions.WhenUnattended, "continue")]),
  Layer.provideMerge(telemetryIfWanted(version)),
)

export type HostServices = Layer.Success<typeof hostLayer>
