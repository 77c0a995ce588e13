/**
 * Elects one host for a directory, and finds that host.
 *
 * The host is the process that listens on the `host-N.sock` with the highest N. A candidate that finds that socket dead
 * makes a hard link from its own socket, which is already listening, to the next name. Only one candidate can create that
 * name, and the highest name is never removed. So no lock can go stale, and a live host never looks dead.
 */
import { once } from "node:events"
import { chmodSync, existsSync, linkSync, mkdtempSync, readdirSync, rmSync, statSync, symlinkSync } from "node:fs"
import { connect, createServer, type Socket } from "node:net"
import { join } from "node:path"

/** The longest path of a socket that every system accepts. */
const socketPathBytes = 103
/** The ways in which connecting fails when nobody listens. A reset means that the host ended before it accepted. */
const deadCodes = ["ECONNREFUSED", "ECONNRESET", "ENOENT", "ENOTSOCK"]

const nameOf = (generation: number): string => `host-${generation}.sock`

/** The numbers of the directory's sockets, the highest first. */
const generationsIn = (directory: string): Array<number> =>
  (existsSync(directory) ? readdirSync(directory) : [])
    .flatMap((name) => /^host-(\d+)\.sock$/.exec(name)?.slice(1).map(Number) ?? [])
    .toSorted((a, b) => b - a)

/** Gives `use` a path to the socket that is short enough, through a symbolic link if the real one is not. */
async function withSocketPath<A>(directory: string, name: string, use: (path: string) => Promise<A>): Promise<A> {
  if (Buffer.byteLength(join(directory, name)) <= socketPathBytes) return use(join(directory, name))
  const shortcut = mkdtempSync("/tmp/acp-lifetime-")
  try {
    symlinkSync(directory, join(shortcut, "host"))
    return await use(join(shortcut, "host", name))
  } finally {
    rmSync(shortcut, { recursive: true })
  }
}

const connectTo = (directory: string, generation: number): Promise<Socket | undefined> =>
  withSocketPath(directory, nameOf(generation), async (path) => {
    const socket = connect(path)
    try {
      await once(socket, "connect")
    } catch (error) {
      if (deadCodes.includes((error as NodeJS.ErrnoException).code ?? "")) return undefined
      throw error
    }
    // A later error is followed by `close`, which the caller listens for.
    return socket.on("error", () => {})
  })

/** Connects to the directory's host, if one runs. */
export async function findHost(directory: string): Promise<Socket | undefined> {
  const [latest] = generationsIn(directory)
  return latest === undefined ? undefined : connectTo(directory, latest)
}

/** Gives this process's socket the next number, unless a host listens on the highest one. */
async function claimNextName(directory: string, ownName: string): Promise<boolean> {
  for (;;) {
    const [latest = 0] = generationsIn(directory)
    const rival = await connectTo(directory, latest)
    rival?.destroy()
    if (rival) return false
    try {
      linkSync(join(directory, ownName), join(directory, nameOf(latest + 1)))
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code === "EEXIST") continue
      throw error
    }
    // A slow candidate may have taken an old name, which a later host had just removed.
    const [highest, ...older] = generationsIn(directory)
    if (highest !== latest + 1) continue
    for (const generation of older) rmSync(join(directory, nameOf(generation)), { force: true })
    return true
  }
}

/** The socket of the process that has been elected. */
export interface HostSocket {
  /** Is false once the socket's file has been removed, so that callers can no longer find this host. */
  readonly isReachable: () => boolean
}

const isInPlace = (directory: string, inode: number): boolean =>
  generationsIn(directory).some(
    (generation) => statSync(join(directory, nameOf(generation)), { throwIfNoEntry: false })?.ino === inode,
  )

/** Makes this process the directory's host for the rest of its life, and returns `undefined` if another is. */
export async function becomeHost(
  directory: string,
  onConnection: (socket: Socket) => void,
): Promise<HostSocket | undefined> {
  const ownName = `new-${Math.random().toString(36).slice(2, 10)}.sock`
  const ownPath = join(directory, ownName)
  const server = createServer({ allowHalfOpen: true }, (socket) => onConnection(socket.on("error", () => {})))
  await withSocketPath(directory, ownName, (path) => once(server.listen(path), "listening"))
  // A connection that cannot be accepted, as when no descriptor is left, must not end the host.
  server.on("error", () => {})
  try {
    chmodSync(ownPath, 0o600)
    const { ino } = statSync(ownPath)
    if (await claimNextName(directory, ownName)) return { isReachable: () => isInPlace(directory, ino) }
    server.close()
    return undefined
  } finally {
    rmSync(ownPath, { force: true })
  }
}
