/** The entry point `acp-lifetime`. */
export * from "@acp-lifetime/core"
export * from "@acp-lifetime/model"
export * from "@acp-lifetime/unattended"
