/** What the command says about itself when an editor initializes it. */
import type { AcpAgent } from "@acp-lifetime/acp"
import { version } from "../../../../package.json" with { type: "json" }
import { capabilitiesMeta } from "../opencode/stockExtensions.ts"

/** The one login method of stock `opencode acp`, in both of the forms that clients understand. */
const authMethods =
  (binary: string): AcpAgent.Options["authMethods"] =>
  (client) => [
    {
      id: "opencode-login",
      name: "Login with opencode",
      description: "Run `opencode auth login` in the terminal",
      ...(client.auth?.terminal === true && { type: "terminal", args: ["--login"] }),
      ...(client._meta?.["terminal-auth"] === true && {
        _meta: { "terminal-auth": { command: binary, args: ["auth", "login"], label: "OpenCode Login" } },
      }),
    },
  ]

/** `openCodeBinary` is undefined for a wrapped agent, which has its own ways to log in. */
export const agentOptions = (openCodeBinary: string | undefined): AcpAgent.Options =>
  openCodeBinary === undefined
    ? { info: { name: "acp-lifetime", version } }
    : {
        info: { name: "acp-lifetime", title: "OpenCode (acp-lifetime)", version },
        authMethods: authMethods(openCodeBinary),
        capabilitiesMeta,
      }
