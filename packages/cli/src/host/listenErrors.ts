/** Tells the user which flag or variable corrects a listener that did not start. */
import type { WebSocketServer } from "@acp-lifetime/host"

const remedies = {
  token: " Correct ACP_LIFETIME_TOKEN.",
  origin: "",
  unencrypted: " Use an SSH tunnel, give --tls-cert and --tls-key, or accept the risk with --insecure.",
  tls: "",
  address: " Give --listen another address, or port 0 for a free port.",
  files: " Install or build acp-lifetime again.",
}

export const withRemedy = ({ reason, message }: WebSocketServer.ListenError): string => message + remedies[reason]
