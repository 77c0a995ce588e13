/**
 * The companion plugin, which makes a stop hold for plugins that do not use the kit, and holds sessions to what they
 * are allowed. It loads on every start, so it imports no part of core.
 */
import type { Plugin } from "@opencode/plugin/effect/plugin"
import * as Effect from "effect/Effect"
import { holdToLevels } from "./internal/allow.ts"
import { enforce } from "./internal/fence.ts"
import { registry } from "./internal/registry.ts"
import { addDispatcher } from "./internal/dispatcher.ts"
import { addWhileOpen, serve } from "./internal/serve.ts"

/** The plugin that OpenCode loads. */
const companion: Plugin = {
  id: "acp-lifetime.companion",
  effect: Effect.fnUntraced(function* (opencode) {
    yield* addWhileOpen(registry.companions, { directory: opencode.location.directory })
    yield* serve(opencode)
    yield* addDispatcher(opencode)
    yield* enforce(opencode)
    yield* holdToLevels(opencode)
  }),
}

export default companion
