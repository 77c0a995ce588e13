/** Short names for projects, agents and files. */
import type { CreateOptions } from "acp-lifetime/client"

export const baseName = (path: string): string => path.split(/[\\/]/).findLast((part) => part !== "") ?? path

/** An agent's command, with each path in it cut to its last part. */
export const agentName = (agent: CreateOptions["agent"] = ""): string =>
  typeof agent === "string"
    ? agent
    : agent
        .filter((word) => !word.startsWith("-"))
        .map(baseName)
        .join(" ")

/** A path inside the project is shown from there, and any other in full. */
export const pathIn = (directory: string, path: string): string =>
  path.startsWith(`${directory}/`) ? path.slice(directory.length + 1) : path
