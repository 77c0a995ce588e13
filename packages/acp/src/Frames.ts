/** The helpers for ACP's messages that a host, or a backend which speaks ACP, also needs. `acp-lifetime/acp` does not publish this module. */
export { toRequestError } from "./internal/connection/errors.ts"
export { checkOwner } from "./internal/connection/movedSessions.ts"
export { realDirectory } from "./internal/connection/workspace.ts"
export { commandLine, toBlock } from "./internal/translation/content.ts"
export * as Size from "./internal/transport/frameSize.ts"
export { Outlet } from "./internal/transport/outlet.ts"
