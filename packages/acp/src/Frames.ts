/** The helpers for ACP's messages that a backend which speaks ACP also needs. `acp-lifetime/acp` does not publish this module. */
export { realDirectory } from "./internal/connection/workspace.ts"
export { commandLine, toBlock } from "./internal/translation/content.ts"
export * as Size from "./internal/transport/frameSize.ts"
export { Outlet } from "./internal/transport/outlet.ts"
