/** What processes have used, from Linux's `/proc`, which treats Node and OpenCode's runtime alike. */
import { readdirSync, readFileSync, statSync } from "node:fs"
import { join } from "node:path"

const read = (pid: number, file: string): string => readFileSync(`/proc/${pid}/${file}`, "utf8")

/** The fields of `stat` that follow the program's name, or none if the process has gone. */
function statOf(pid: number): Array<string> {
  try {
    return read(pid, "stat").split(") ").at(-1)?.split(" ") ?? []
  } catch {
    return []
  }
}

export const sum = (values: ReadonlyArray<number>): number => values.reduce((total, value) => total + value, 0)

export const isRunning = (pid: number): boolean => (statOf(pid)[0] ?? "Z") !== "Z"

/** The processes, and all that they have started. */
export function withDescendants(roots: ReadonlyArray<number>): Array<number> {
  const all = readdirSync("/proc").map(Number).filter(Number.isInteger).filter(isRunning)
  const children = Map.groupBy(all, (pid) => Number(statOf(pid)[1]))
  const treeOf = (pid: number): Array<number> => [pid, ...(children.get(pid) ?? []).flatMap(treeOf)]
  return roots.flatMap(treeOf)
}

/** User and system time of all threads, without child processes, in ticks of 10 ms. */
export const cpuMillis = (pid: number): number => 10 * sum(statOf(pid).slice(11, 13).map(Number))

export const peakMegabytes = (pid: number): number => Number(/VmHWM:\s+(\d+)/.exec(read(pid, "status"))?.[1]) / 1024

/** The proportional set size, in which a page that several processes share is divided among them. */
export const pssMegabytes = (pid: number): number =>
  Number(/^Pss:\s+(\d+)/m.exec(read(pid, "smaps_rollup"))?.[1]) / 1024

/** The size of each file beneath a directory. */
export const fileSizes = (directory: string): Array<number> =>
  readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => statSync(join(parentPath, name), { throwIfNoEntry: false })?.size ?? 0)
