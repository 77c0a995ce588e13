/** Asks the hosts that are running: the user's host, and any of the first release that is still at work. It starts none. */
import { ask, closed, type Reply, type Request, type Status } from "./controlProtocol.ts"
import { findHost } from "./election.ts"
import { earlierHostDirectories, type HostDirectory, hostDirectory } from "./files.ts"

/** A running host. It has a `failure` in place of its `status` if it did not answer in time. */
export interface RunningHost extends HostDirectory {
  readonly status?: Status | undefined
  readonly failure?: string | undefined
}

/** The current host may still be loading. One of the first release waits up to a second for its backend. */
const statusMillis = (host: HostDirectory): number => (host.kind === "current" ? 10_000 : 3000)

export const currentHost = (): HostDirectory => ({ kind: "current", directory: hostDirectory() })
export const allHostDirectories = (): ReadonlyArray<HostDirectory> => [currentHost(), ...earlierHostDirectories()]

/** Resolves with `undefined` if no such host runs, and rejects if it refuses. After `Exiting` it waits until the host has gone. */
export async function askHost(
  { directory }: HostDirectory,
  request: Request,
  deadlineMillis?: number,
): Promise<Reply | undefined> {
  const socket = await findHost(directory)
  if (!socket) return undefined
  const reply = await ask(socket, request, deadlineMillis)
  await closed(socket)
  if (reply?._tag === "Refused") throw new Error(reply.message)
  return reply
}

/** Asks all at once, so that a frozen host hides no other. */
export async function statusOfHosts(
  hosts = allHostDirectories(),
  deadlineMillis?: number,
): Promise<Array<RunningHost>> {
  const answers = hosts.map((host) =>
    askHost(host, { _tag: "Status" }, deadlineMillis ?? statusMillis(host)).then(
      (reply): Array<RunningHost> => (reply?._tag === "Status" ? [{ ...host, status: reply }] : []),
      ({ message }: Error) => [{ ...host, failure: message }],
    ),
  )
  return (await Promise.all(answers)).flat()
}
