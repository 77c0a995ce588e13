/** `acp-lifetime opencode --ephemeral`. */
import type { Budgets } from "@acp-lifetime/unattended"
import * as Effect from "effect/Effect"
import { agentOptions } from "../host/agentOptions.ts"
import { openCodeBackend } from "../opencode/backend.ts"
import type { Target } from "../opencode/target.ts"
import type { Platform } from "../process/program.ts"
import { serveEditor } from "./serveEditor.ts"

export const serveOpenCode = (target: Target, budget: Budgets.Caps): Effect.Effect<void, never, Platform> =>
  // Starting the server at once would slow the answer to `initialize`, which this process also has to load its code for.
  serveEditor(openCodeBackend(target, { startAfter: "200 millis" }), agentOptions(target.binary), budget)
