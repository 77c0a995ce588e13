export * as AcpAgent from "./AcpAgent.ts"
export * as AcpBackend from "./AcpBackend.ts"
export * as AcpTranslation from "./AcpTranslation.ts"
export * as AgentProcess from "./AgentProcess.ts"
