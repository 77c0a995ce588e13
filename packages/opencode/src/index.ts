export * as OpenCodeBackend from "./OpenCodeBackend.ts"
