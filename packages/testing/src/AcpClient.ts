/**
 * The one ACP client that the tests of this repository use. `TestClient` and `TestClientV2` drive it with Effects, and
 * the harness for real processes in packages/e2e drives it with Promises. This module is not published.
 */
export { type AgentRequest, Client } from "./internal/client/client.ts"
export * from "./internal/client/messages.ts"
export { schemaFault } from "./internal/client/schema.ts"
export type { Frame, Message, Rules } from "./internal/client/types.ts"
export { Checker as V2Rules } from "./internal/client/v2/checker.ts"
