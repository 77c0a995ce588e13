/** Installs a program that is published as an npm package for one platform into `.cache/`. */
import { execFile } from "node:child_process"
import { existsSync } from "node:fs"
import { mkdir, mkdtemp, rename, rm, writeFile } from "node:fs/promises"
import { join } from "node:path"
import { promisify } from "node:util"

const run = promisify(execFile)
const windows = process.platform === "win32"

/** Returns the path of the package's `bin/<program>`, installing it on first use. Concurrent calls are safe. */
export async function installBinary(program: string, name: string, version: string): Promise<string> {
  const binaryIn = (root: string) => join(root, "node_modules", name, "bin", windows ? `${program}.exe` : program)
  const cache = join(import.meta.dirname, "..", ".cache", program)
  const target = join(cache, version)
