export * as AcpAgent from "./AcpAgent.ts"
export * as AcpTranslation from "./AcpTranslation.ts"
