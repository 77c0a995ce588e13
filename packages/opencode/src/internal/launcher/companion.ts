/** Finds the built companion plugin, which is `dist/companion` in this package. */
import { fileURLToPath } from "node:url"

/** This module runs from its source, from the library's build, or from inside the command's bundle. */
const pathFrom = (url: string): string => {
  if (url.endsWith("/launcher/companion.ts")) return "../../../../../dist/companion"
  return url.endsWith("/launcher/companion.mjs") ? "../../../../../companion" : "../companion"
}

/** The directory of the companion plugin. */
export const companion: string = fileURLToPath(new URL(pathFrom(import.meta.url), import.meta.url))
