/** A client of the user's own host, which it reaches over the host's Unix socket. */
import { hostDirectory } from "@acp-lifetime/bridge/local/files"
import { currentPlace } from "@acp-lifetime/bridge/local/place"
import { reachHost } from "@acp-lifetime/bridge/local/reach"
import { duplexSocket } from "@acp-lifetime/shared/duplexSocket"
import { rpcLines } from "@acp-lifetime/shared/rpcLines"
import * as Effect from "effect/Effect"
import { makeClient } from "./internal/client.ts"
import { type ConnectOptions, transportOver } from "./internal/connect.ts"
import { makeLink } from "./internal/link.ts"
import { type Client, ClientError } from "./internal/types.ts"

/** The options of `connect` with no address. */
export interface LocalOptions extends Omit<ConnectOptions, "token"> {
  /** Whether to start the host if none runs. The default is true. */
  readonly start?: boolean | undefined
  /** What else OpenCode is started from, by the names of the command's flags: `opencode-bin`, `server` or `service`. */
  readonly flags?: Readonly<Record<string, string>> | undefined
}

/** The agents that this client starts get this process's directory and variables, as they are now. */
export async function connectLocal(options: LocalOptions = {}): Promise<Client> {
  const { start = true, reconnectMillis = 600_000, isFollowing, onLinkState } = options
  const place = currentPlace(options.flags)
  const reach = (replace: boolean) => reachHost((caller) => ({ _tag: "Sessions", caller, place }), { start, replace })
  // The first attempt is made here, so that its error reaches the caller as it is. Only that one replaces a host.
  const first = await reach(start).catch(({ message }: Error) =>
    Promise.reject(new ClientError("unavailable", message)),
  )
  const unused = [first]
  const dial = Effect.gen(function* () {
    const { socket } = yield* Effect.acquireRelease(
      Effect.promise(async () => unused.pop() ?? reach(false)),
      ({ socket }) => Effect.sync(() => socket.destroySoon()),
    )
    return yield* transportOver(yield* duplexSocket(socket), rpcLines)
  })
  return makeClient(
    makeLink({ dial, address: hostDirectory(), reconnectFor: reconnectMillis, isFollowing, onState: onLinkState }),
  )
}
