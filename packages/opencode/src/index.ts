export * as OpenCodeBackend from "./OpenCodeBackend.ts"
export * as OpenCodeServer from "./OpenCodeServer.ts"
