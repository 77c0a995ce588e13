/** Puts all that the usual agent loads at its start into one chunk, since each further file costs it half a millisecond. */
import { join } from "node:path"
import type { Rolldown } from "tsdown"
import { root } from "./entries.ts"

/** The modules that these files of the command import statically, at any depth. */
function loadedBy(context: Rolldown.ChunkingContext, files: ReadonlyArray<string>): ReadonlySet<string> {
  const ids = new Set(files.map((file) => join(root, "packages", "cli", "src", file)))
  for (const id of ids) for (const imported of context.getModuleInfo(id)?.importedIds ?? []) ids.add(imported)
  return ids
}

let members: ReadonlySet<string> | undefined

/** What a bridge loads stays outside, or a bridge would load the whole agent. */
export const agentChunk = {
  includeDependenciesRecursively: false,
  groups: [
    {
      name: (id: string, context: Rolldown.ChunkingContext): string | null => {
        members ??= loadedBy(context, ["usual-agent.ts"]).difference(
          loadedBy(context, ["bin.ts", "host/persist.ts", "host/connect.ts"]),
        )
        return members.has(id) ? "agent" : null
      },
    },
  ],
}
