import { isIPv4 } from "node:net"

/** Whether a hostname or address, with or without a URL's brackets, can only mean this machine. */
export const isLoopback = (hostname: string): boolean =>
  ["localhost", "::1", "[::1]"].includes(hostname.toLowerCase()) || (isIPv4(hostname) && hostname.startsWith("127."))
