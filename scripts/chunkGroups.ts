/**
 * Joins the chunks that are loaded together. The bundler makes a chunk for each set of importers, most of them tiny, and
 * Node spends longer on finding and linking such a file than on its code.
 */
import type { Rolldown } from "tsdown"

/**
 * `chunks` are those of a trial build. Each group gets the modules that its source files load at once, except for those of
 * an earlier group. So a group imports only from earlier ones, and no cycle can come of it.
 */
export function chunkGroups(
  chunks: ReadonlyArray<Rolldown.OutputChunk>,
  sources: Readonly<Record<string, ReadonlyArray<string>>>,
): Array<Rolldown.CodeSplittingGroup> {
  return Object.entries(sources).map(([name, files]) => {
    const loaded = new Set(
      files.map((file) => {
        const chunk = chunks.find(({ moduleIds }) => moduleIds.some((id) => id.replaceAll("\\", "/").endsWith(file)))
        if (!chunk) throw new Error(`The bundle does not have ${file}.`)
        return chunk
      }),
    )
    for (const { imports } of loaded)
      for (const chunk of chunks) if (imports.includes(chunk.fileName)) loaded.add(chunk)
    const ids = new Set([...loaded].flatMap(({ isEntry, moduleIds }) => (isEntry ? [] : moduleIds)))
    return { name, test: (id) => ids.has(id), includeDependenciesRecursively: false }
  })
}
