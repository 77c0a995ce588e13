import { join } from "node:path"
import { build, type UserConfig } from "tsdown"
import { builtinsAsTheyAre } from "./scripts/builtinsAsTheyAre.ts"
import { chunkGroups } from "./scripts/chunkGroups.ts"
import { entries, root } from "./scripts/entries.ts"
import { lazySchemas } from "./scripts/lazySchemas.ts"
import { notices } from "./scripts/notices.ts"
import { staticFiles } from "./scripts/staticFiles.ts"

/** Dependencies and peers stay external by default. This makes inlining any other package an error. */
const ownCodeOnly = { onlyBundle: [] }

/** The command inlines everything, since loading effect file by file would triple its start-up time. */
const command = {
  entry: { bin: "packages/cli/src/bin.ts" },
  outDir: "dist/cli",
  dts: false,
  minify: true,
  deps: { alwaysBundle: [/./], onlyBundle: false },
  // This drops what the command does not use, such as the in-process backend and most of Schema.
  treeshake: {
    moduleSideEffects: [
      {
        test: /packages[\\/](shared|core|model|unattended|acp|wrap|bridge|host|opencode|rpc)[\\/]src[\\/]/,
        sideEffects: false,
      },
    ],
    propertyReadSideEffects: false,
  },
  // The SDK then uses `setImmediate`. The first message on a channel makes Node load all of undici.
  define: { MessageChannel: "undefined" },
  // The main file of this package loads its parts in a way that no bundler can follow.
  alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
  plugins: [lazySchemas(), builtinsAsTheyAre(), notices()],
} satisfies UserConfig

/** What every run of the command needs, which has no part of Effect, and what a terminal's subcommand needs besides. */
const loadedTogether = {
  local: ["cli/src/bin.ts", "bridge/src/command/localBridge.ts", "cli/src/ps/gather.ts"],
  client: ["client/src/connectLocal.ts"],
}

export default [
  // One file for each module, so that all entry points share one copy of core.
  {
    entry: entries.flatMap(({ source, browserSource }) => [source, browserSource ?? []].flat()),
    outDir: "dist/lib",
    unbundle: true,
    root: "packages",
    tsconfig: "tsconfig.lib.json",
    dts: true,
    // TypeScript stays at 7.0, the compiler that Effect's diagnostics embed.
    suppressWarnings: [/generator on TypeScript 7\.0 is deprecated/],
    deps: ownCodeOnly,
  },
  {
    ...command,
    inputOptions: { preserveEntrySignatures: false },
    outputOptions: async (options) => {
      const { bundles } = await build({
        ...command,
        config: false,
        cwd: root,
        write: false,
        clean: false,
        minify: false,
        report: false,
        logLevel: "error",
      })
      const chunks = bundles.flatMap((bundle) => bundle.chunks).filter((chunk) => chunk.type === "chunk")
      return { ...options, codeSplitting: { groups: chunkGroups(chunks, loadedTogether) } }
    },
  },
  // The page is one script, so that it needs nothing more from the host once it has loaded.
  {
    entry: { page: "packages/web/src/main.tsx" },
    outDir: "dist/web",
    platform: "browser",
    target: "es2023",
    // The `paths` of a tsconfig would win over the alias, and lead to the client for Node.
    tsconfig: false,
    inputOptions: { transform: { jsx: { runtime: "automatic", importSource: "preact" } } },
    dts: false,
    minify: true,
    fixedExtension: false,
    deps: { alwaysBundle: [/./], onlyBundle: false },
    treeshake: { moduleSideEffects: [{ test: /packages[\\/](?!web)\w+[\\/]src[\\/]/, sideEffects: false }] },
    alias: { "acp-lifetime/client": join(root, "packages/client/src/browser.ts") },
    plugins: [staticFiles("packages/web/static"), notices()],
  },
  // OpenCode loads a plugin directory's `index.js`, and supplies `effect` and `@opencode/plugin` itself.
  {
    entry: { index: "packages/plugin/src/companion.ts" },
    outDir: "dist/companion",
    dts: false,
    fixedExtension: false,
    deps: ownCodeOnly,
  },
] satisfies Array<UserConfig>
