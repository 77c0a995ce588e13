/** A bundler plugin that ships the licence of every package whose code is inlined. */
import { readdirSync, readFileSync } from "node:fs"
import { join } from "node:path"
import type { Rolldown } from "tsdown"

interface Manifest {
  readonly name: string
  readonly version: string
  readonly license: string
}

function licenceText(directory: string, name: string): string {
  const own = readdirSync(directory).filter((file) => /^(licen[cs]e|notice)/i.test(file))
  // A package that is published without its licence has a copy in scripts/licenses, under its name or its scope.
  const copy = join(import.meta.dirname, "licenses", `${name.replace(/^@|\/.*/g, "")}.txt`)
  const files = own.length > 0 ? own.map((file) => join(directory, file)) : [copy]
  return files.map((file) => readFileSync(file, "utf8").trim()).join("\n\n")
}

function notice(directory: string): string {
  const { name, version, license } = JSON.parse(readFileSync(join(directory, "package.json"), "utf8")) as Manifest
  return `## ${name} ${version} (${license})\n\n\`\`\`text\n${licenceText(directory, name)}\n\`\`\`\n`
}

export function notices(): Rolldown.Plugin {
  return {
    name: "notices",
    generateBundle(_, bundle) {
      const directories = Object.values(bundle)
        .flatMap((output) => (output.type === "chunk" ? output.moduleIds : []))
        .flatMap((id) => /^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(id.replaceAll("\\", "/"))?.[0] ?? [])
      const heading = "# Third-party notices\n\nThe files in this folder contain code from these packages.\n"
      const source = [heading, ...[...new Set(directories)].toSorted().map(notice)].join("\n")
      this.emitFile({ type: "asset", fileName: "THIRD_PARTY_NOTICES.md", source })
    },
  }
}
