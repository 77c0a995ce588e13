/** Reaches the user's host, and the session that a user has named. */
import type { Client, ClientError, Session } from "@acp-lifetime/client"
import { connectLocal, type LocalOptions } from "@acp-lifetime/client/connectLocal"
import { resolveId } from "@acp-lifetime/host/InboxText"
import { beforeExit } from "./leaving.ts"
import { UsageError } from "./parse.ts"

/** A host on this machine that does not come back in this time is not going to. */
const reconnectMillis = 30_000

/** `isFollowing` says that a person sees what happens, and so needs no notice of it. */
export async function connectToHost(options: Pick<LocalOptions, "flags" | "isFollowing">): Promise<Client> {
  const client = await connectLocal({ ...options, reconnectMillis })
  beforeExit(client.close)
  return client
}

/** `typed` is an id that `ps` lists or its start, or the whole id of any other session. */
export async function openSession(typed: string, options: Pick<LocalOptions, "isFollowing">): Promise<Session> {
  const client = await connectToHost(options)
  const resolved = resolveId(
    typed,
    (await client.list()).map(({ id }) => id),
  )
  if (resolved._tag === "Found") return client.open(resolved.sessionId)
  if (resolved._tag === "Ambiguous") throw new UsageError(resolved.message)
  return client.open(typed.trim()).catch((error: ClientError) => {
    throw error.reason === "not-found" || error.reason === "invalid" ? new UsageError(resolved.message) : error
  })
}
