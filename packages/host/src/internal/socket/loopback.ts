import { isIPv4 } from "node:net"

/** Whether a host name or address, with or without a URL's brackets, can only mean this machine. */
export const isLoopback = (host: string): boolean =>
  ["localhost", "::1", "[::1]"].includes(host.toLowerCase()) || (isIPv4(host) && host.startsWith("127."))
