/** Runs publint and attw on the tarball that would be published. */
import { readdirSync } from "node:fs"
import { join } from "node:path"
import { run, scratch } from "./run.ts"

const directory = scratch("package")
run("npm", ["pack", "--ignore-scripts", "--loglevel", "warn", "--pack-destination", directory])
const tarball = join(directory, ...readdirSync(directory))
run("publint", ["run", tarball, "--strict"])
run("attw", [tarball, "--profile", "esm-only", "--format", "ascii", "--no-summary", "--no-definitely-typed"])
