/** Keeps a child's process group from outliving this process. This file must not import Effect. */
import { spawn } from "node:child_process"
import type { Socket } from "node:net"

/**
 * This process may be killed without warning, as by an editor that quits, and that signal does not reach a child's own
 * process group. A watchdog shell therefore waits for a pipe from this process to close, and then kills the group. The
 * returned function dismisses the watchdog.
 */
export function killGroupIfOrphaned(pid: number): () => void {
  const script = '(read -r _ <&3 || { sleep 2; kill -s KILL -- "-$0"; }) &'
  const shell = spawn("/bin/sh", ["-c", script, String(pid)], {
    detached: true,
    stdio: ["ignore", "ignore", "ignore", "pipe"],
  }).on("error", () => {})
  const pipe = (shell.stdio[3] as Socket).on("error", () => {}).unref()
  return () => void pipe.end("\n")
}
