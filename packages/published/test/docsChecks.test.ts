/** Shows that each check of `npm run check:docs` can fail, and that it accepts what is right. */
import { expect, it } from "vitest"
import { commandFaults } from "../../../scripts/docs/commands.ts"
import { linkFaults, maxLinksToClone, namedFileFaults } from "../../../scripts/docs/links.ts"
import { parsePage } from "../../../scripts/docs/page.ts"

const other = parsePage("docs/design.md", "# The `Turns` service, and more\n\n## Again\n\n## Again\n")
const exists = (path: string) => [other.path, "docs/guides/a.md", "packages/core/test/a.test.ts"].includes(path)
const known = {
  flags: new Map([
    ["", new Set(["--help"])],
    ["run", new Set(["--until"])],
  ]),
  scripts: new Set(["demo"]),
}

function faultsIn(text: string): Array<string> {
  const page = parsePage("docs/guides/a.md", text)
  return [...linkFaults([page, other], exists), ...namedFileFaults(page, exists), ...commandFaults(page, known)]
}

const fence = (language: string, code: string) => `~~~${language}\n${code}\n~~~\n`

it.each([
  "[a](../design.md#the-turns-service-and-more) [b](../design.md#again-1) [c](https://example.com/a#b)",
  "# Here\n\n[a](#here) `core/test/a.test.ts`",
  fence("sh", "acp-lifetime run --until 'make --keep' - -- agent --acp # and not --this"),
  fence("console", "$ npm install acp-lifetime effect\nacp-lifetime is installed"),
  "`npm run --silent demo`, `npm run test:NAME`, `acp-lifetime --help` and `acp-lifetime`",
])("accepts %s", (text) => expect(faultsIn(text)).toEqual([]))

it.each([
  ["[a](design.md)", "leads to no file"],
  ["![a](a.png)", "leads to no file"],
  ["| a |\n| - |\n| [a] |\n\n[a]: ../design.md#gone", "leads to no heading"],
  ["[a](#gone)", "leads to no heading"],
  ["[a](../../packages/core/test/a.test.ts) ".repeat(maxLinksToClone + 1), "leave the installed package"],
  ["`core/test/gone.test.ts`", "no file core/test/gone.test.ts"],
  ["`packages/gone`", "no file packages/gone"],
  ["`acp-lifetime walk`", "the subcommand walk"],
  ["`run --forever`", "the flag --forever"],
  [fence("sh", "id=$(A=1 npx acp-lifetime run \\\n  --forever=1 go)"), "the flag --forever"],
  [fence("console", "server$ npm ci && npm run gone"), "the script gone"],
])("finds the fault in %s", (text, fault) => expect(faultsIn(text)).toEqual([expect.stringContaining(fault)]))
