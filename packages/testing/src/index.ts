export * as ScriptedBackend from "./ScriptedBackend.ts"
