/** What a process has used, from Linux's `/proc`, which treats Node and OpenCode's runtime alike. */
import { readFileSync } from "node:fs"
import type { LineProcess } from "@acp-lifetime/e2e"

const read = ({ pid }: LineProcess, file: string): string => readFileSync(`/proc/${String(pid)}/${file}`, "utf8")

/** User and system time of all threads, without child processes, in ticks of 10 ms. */
export function cpuMillis(process: LineProcess): number {
  const fields = read(process, "stat").split(") ").at(-1)?.split(" ") ?? []
  return (Number(fields[11]) + Number(fields[12])) * 10
}

export const peakMegabytes = (process: LineProcess): number =>
  Number(/VmHWM:\s+(\d+)/.exec(read(process, "status"))?.[1]) / 1024
