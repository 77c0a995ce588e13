/** Installs the OpenCode binary that the end-to-end tests, the demo and the benchmark run. */
import { installCached } from "./installCached.ts"

const windows = process.platform === "win32"

/** The pinned version, unless `OPENCODE_TEST_VERSION` names another. */
export const opencodeVersion = process.env.OPENCODE_TEST_VERSION || "2.2.5"

function platformPackage(): string {
  if (!["linux", "darwin", "win32"].includes(process.platform) || !["x64", "arm64"].includes(process.arch)) {
    throw new Error(`OpenCode has no build for ${process.platform} on ${process.arch}`)
  }
  const report = process.report.getReport() as { header: { glibcVersionRuntime?: string } }
  const musl = process.platform === "linux" && report.header.glibcVersionRuntime === undefined
  return `@opencode/cli-${windows ? "windows" : process.platform}-${process.arch}${musl ? "-musl" : ""}`
}

/** Returns the binary's path, installing it from npm on first use. Concurrent calls are safe. */
export function installOpenCode(version = opencodeVersion): Promise<string> {
  const bin = windows ? "bin/opencode.exe" : "bin/opencode"
  return installCached({ folder: "opencode", name: platformPackage(), version, bin })
}

if (import.meta.main) console.log(await installOpenCode())
