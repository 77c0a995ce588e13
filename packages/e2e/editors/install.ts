/** Installs the editors from conda-forge into `.cache/`, and what Zed needs around it from Debian. */
import { execFileSync, spawnSync } from "node:child_process"
import { existsSync } from "node:fs"
import { join } from "node:path"

const cache = join(import.meta.dirname, "..", "..", "..", ".cache")

function fromCondaForge(name: string, version: string, program: string): string {
  const prefix = join(cache, name, version)
  if (!existsSync(join(prefix, program))) {
    const args = ["create", "--yes", "--quiet", "--prefix", prefix, "--channel", "conda-forge", `${name}=${version}`]
    execFileSync("micromamba", args, { stdio: "inherit" })
  }
  return join(prefix, program)
}

function fromDebian(packages: ReadonlyArray<string>): void {
  if (spawnSync("dpkg", ["--status", ...packages]).status === 0) return
  const install = ["install", "--yes", "--no-install-recommends", ...packages]
  if (process.getuid?.() !== 0) throw new Error(`Run this first: sudo apt-get ${install.join(" ")}`)
  execFileSync("apt-get", ["update"], { stdio: "inherit" })
  execFileSync("apt-get", install, { stdio: "inherit", env: { ...process.env, DEBIAN_FRONTEND: "noninteractive" } })
}

/** Returns the path of Zed's program. */
export function installZed(): string {
  fromDebian([
    "xvfb",
    "openbox",
    "xdotool",
    "xclip",
    "imagemagick",
    "tesseract-ocr",
    "mesa-vulkan-drivers",
    "libvulkan1",
  ])
  return fromCondaForge("zed", "0.226.4", "lib/zed/zed-editor")
}

/** Returns the path of Neovim's program. */
export function installNeovim(): string {
  return fromCondaForge("nvim", "0.12.2", "bin/nvim")
}
