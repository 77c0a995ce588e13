/** A bundler plugin that puts the files of a folder into the build as they are. */
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import type { Rolldown } from "tsdown"
import { root } from "./entries.ts"

export const staticFiles = (folder: string): Rolldown.Plugin => ({
  name: "static-files",
  generateBundle() {
    for (const fileName of readdirSync(join(root, folder))) {
      this.emitFile({ type: "asset", fileName, source: readFileSync(join(root, folder, fileName)) })
    }
  },
})
