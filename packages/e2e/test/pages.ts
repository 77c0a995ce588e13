/** Reads the code out of the manual, so that tests run it as it is written there. */
import { readFileSync } from "node:fs"
import { join } from "node:path"
import { root } from "../../../scripts/entries.ts"

/** The text of a page, which is named as in `guides/build-a-host`. */
export const readPage = (page: string): string =>
  readFileSync(join(root, "docs", `${page}.md`), "utf8").replaceAll("\r\n", "\n")

/** The page's blocks of code in this language. */
export const fences = (page: string, language: string): Array<string> =>
  Array.from(readPage(page).matchAll(new RegExp(`^\`\`\`${language}\\n([^]*?)^\`\`\``, "gm")), ([, code = ""]) => code)

/** The files that a guide tells its reader to save, by their names. */
export const savedFiles = (page: string): Map<string, string> =>
  new Map(
    Array.from(
      readPage(page).matchAll(/Save\s+this\s+as\s+`([^`]+)`[^]*?^```ts\n([^]*?)^```/gm),
      ([, name = "", code = ""]) => [name, code],
    ),
  )

/** `agent.ts` after the edits with which the host's guide adds `/review` and then a model. */
export function editedAgent(): string {
  const page = "guides/build-a-host"
  const quoted = (start: string): string => {
    const code = new RegExp(`\`(${start}[^\`]+)\``).exec(readPage(page))?.[1]
    if (code === undefined) throw new Error(`The guide no longer has the line that starts with "${start}".`)
    return code
  }
  const agent = (savedFiles(page).get("agent.ts") ?? "")
    .replace(/^.*serveStdio/m, (line) => `${quoted("yield\\* commands.register")}\n${line}`)
    .replace(/^const backend = [^]*?^}\)$/m, quoted("import { backend }"))
  return `${quoted("import { review }")}\n${agent}`
}
