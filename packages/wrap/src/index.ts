export * as AcpBackend from "./AcpBackend.ts"
export * as AgentProcess from "./AgentProcess.ts"
