/** Puts together the Layers of the user's host. */
import { AcpTranslation } from "@acp-lifetime/acp"
import { Journal, Lifetime, Sessions } from "@acp-lifetime/core"
import { Host, Inbox, Launches, ShellCheck } from "@acp-lifetime/host"
import { Unattended } from "@acp-lifetime/unattended"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import { deliverNotices } from "../notify/deliver.ts"
import { inboxFile } from "../ps/gather.ts"
import { userStore } from "../store/userStore.ts"
import { backendFor } from "./backendFor.ts"

/** A session's notices go where its own launch says, since the host may have been started from another project. */
const notices = Layer.effectDiscard(
  Launches.Launches.use(({ of }) =>
    deliverNotices((sessionId) => Effect.map(of(sessionId), (launch) => launch?.env ?? process.env)),
  ),
)

export const hostLayer = Layer.merge(Host.layer(), notices).pipe(
  Layer.provideMerge(Inbox.layer({ file: inboxFile() })),
  Layer.provideMerge([Unattended.layer({ jobs: { shell: ShellCheck.inLaunch } }), AcpTranslation.layer]),
  Layer.provideMerge(Lifetime.layer),
  Layer.provideMerge(Launches.layer({ backendFor })),
  Layer.provide(Journal.layer),
  Layer.provide([userStore("host"), Layer.succeed(Sessions.WhenUnattended, "continue")]),
)

export type HostServices = Layer.Success<typeof hostLayer>
