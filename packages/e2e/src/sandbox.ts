/** A throwaway home and project for OpenCode, configured to reach nothing but the scripted model. */
import { randomUUID } from "node:crypto"
import { mkdir, mkdtemp, realpath, rm, writeFile } from "node:fs/promises"
import { tmpdir } from "node:os"
import { dirname, join, resolve } from "node:path"
import { installOpenCode } from "../../../scripts/installOpencode.ts"
import { endHosts } from "./hosts.ts"

export interface PermissionRule {
  readonly action: string
  readonly resource: string
  readonly effect: "allow" | "deny" | "ask"
}

export interface SandboxOptions {
  readonly model: { readonly url: string }
  /** Plugin directories, or `{ package, options }` entries. */
  readonly plugins?: ReadonlyArray<string | { readonly package: string; readonly options?: unknown }>
  readonly commands?: Readonly<Record<string, { readonly template: string; readonly [field: string]: unknown }>>
  readonly permissions?: ReadonlyArray<PermissionRule>
  /** Models of the provider `fake`, beside or instead of the default `fake/m`. */
  readonly models?: Readonly<Record<string, object>>
  /** Further top-level OpenCode configuration. */
  readonly config?: Readonly<Record<string, unknown>>
  readonly env?: Readonly<Record<string, string>>
}

export interface Sandbox extends AsyncDisposable {
  /** The OpenCode binary. */
  readonly binary: string
  readonly root: string
  readonly home: string
  readonly project: string
  readonly password: string
  /** The whole environment for OpenCode or an agent. */
  readonly env: Readonly<Record<string, string>>
  /** Writes a file, relative to the project, and returns its absolute path. */
  write(path: string, content: string | Uint8Array): Promise<string>
  /** Ends any host that has been started in the sandbox, and removes the sandbox. Stop the other processes that use it first. */
  close(): Promise<void>
}

/** The provider's key, for checking that it never reaches the editor. */
export const apiKey = "scripted-model-key"

export async function createSandbox(options: SandboxOptions): Promise<Sandbox> {
  const binary = await installOpenCode()
  const root = await realpath(await mkdtemp(join(tmpdir(), "acp-lifetime-")))
  const [home, project, temp] = [join(root, "home"), join(root, "project"), join(root, "tmp")]
  await Promise.all([mkdir(home), mkdir(project), mkdir(temp)])
  const password = randomUUID()
  const config = {
    model: "fake/m",
    plugins: options.plugins,
    commands: options.commands,
    permissions: options.permissions,
    providers: {
      fake: {
        package: "@opencode/ai/providers/openai-compatible",
        settings: { baseURL: options.model.url, apiKey },
        models: { m: { limit: { context: 200_000, output: 8000 } }, ...options.models },
      },
    },
    ...options.config,
  }
  const close = () => endHosts(root).finally(() => rm(root, { recursive: true, force: true, maxRetries: 5 }))

  return {
    binary,
    root,
    home,
    project,
    password,
    env: {
      PATH: process.env.PATH ?? "",
      HOME: home,
      USERPROFILE: home,
      TMPDIR: temp,
      ACP_LIFETIME_NOTIFY: "off",
      XDG_CONFIG_HOME: join(home, ".config"),
      XDG_DATA_HOME: join(home, ".local", "share"),
      XDG_STATE_HOME: join(home, ".local", "state"),
      XDG_CACHE_HOME: join(home, ".cache"),
      // Without these three, OpenCode calls out to the network.
      OPENCODE_DISABLE_MODELS_FETCH: "1",
      OPENCODE_DISABLE_AUTOUPDATE: "1",
      OPENCODE_DISABLE_FREE_MODELS: "1",
      OPENCODE_PASSWORD: password,
      OPENCODE_CONFIG_CONTENT: JSON.stringify(config),
      ...options.env,
    },
    async write(path, content) {
      const file = resolve(project, path)
      await mkdir(dirname(file), { recursive: true })
      await writeFile(file, content)
      return file
    },
    close,
    [Symbol.asyncDispose]: close,
  }
}
