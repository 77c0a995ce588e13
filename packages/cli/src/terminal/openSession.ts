/** Reaches the user's host, and the session that a user has named. */
import type { Client, Session } from "@acp-lifetime/client"
import { connectLocal, type LocalOptions } from "@acp-lifetime/client/connectLocal"
import { resolveId } from "@acp-lifetime/host/InboxText"
import { beforeExit } from "./leaving.ts"
import { UsageError } from "./parse.ts"

/** A host on this machine that does not come back in this time is not going to. */
const reconnectMillis = 30_000

interface Following {
  /** Whether a person sees what happens, and so needs no notice of it. */
  readonly isFollowing: boolean
}

export async function connectToHost(options: Pick<LocalOptions, "flags"> & Following): Promise<Client> {
  const client = await connectLocal({ ...options, reconnectMillis })
  beforeExit(client.close)
  return client
}

/** `typed` is an id that `ps` lists or its start, or the whole id of any other session. */
export async function openSession(typed: string, options: Following): Promise<Session> {
  const client = await connectToHost(options)
  const resolved = resolveId(
    typed,
    (await client.list()).map(({ id }) => id),
  )
  if (resolved._tag === "Found") return client.open(resolved.sessionId)
  if (resolved._tag === "Ambiguous") throw new UsageError(resolved.message)
  return client.open(typed.trim()).catch(() => Promise.reject(new UsageError(resolved.message)))
}
