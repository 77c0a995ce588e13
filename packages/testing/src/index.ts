export * as BackendContract from "./BackendContract.ts"
export * as PluginHarness from "./PluginHarness.ts"
export * as ScriptedBackend from "./ScriptedBackend.ts"
export * as TestClient from "./TestClient.ts"
