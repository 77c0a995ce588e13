/** `acp-lifetime wrap --ephemeral`. */
import type { Budgets } from "@acp-lifetime/unattended"
import type { AgentProcess } from "@acp-lifetime/wrap"
import type * as Effect from "effect/Effect"
import { agentOptions } from "../host/agentOptions.ts"
import type { Platform } from "../process/program.ts"
import { wrappedBackend } from "../wrap/backend.ts"
import { serveEditor } from "./serveEditor.ts"

export const serveWrapped = (launch: AgentProcess.Launch, budget: Budgets.Caps): Effect.Effect<void, never, Platform> =>
  serveEditor(wrappedBackend(launch), agentOptions(undefined), budget)
