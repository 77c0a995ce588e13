/** The entry point `acp-lifetime/acp`. */
export { AcpAgent, AcpTranslation } from "@acp-lifetime/acp"
export { AcpBackend, AgentProcess } from "@acp-lifetime/wrap"
