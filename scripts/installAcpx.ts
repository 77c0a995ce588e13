/** Installs acpx, the independent ACP client of the end-to-end tests. */
import { installCached } from "./installCached.ts"

/** Returns the path of its script, for `node` to run. */
export function installAcpx(): Promise<string> {
  return installCached({ folder: "acpx", name: "acpx", version: "0.19.1", bin: "dist/cli.js" })
}

if (import.meta.main) console.log(await installAcpx())
