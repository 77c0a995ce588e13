/** The MCP servers that clients provide over ACP itself, and which client provides each. */
import { type Fields, listOf, stringAt } from "@acp-lifetime/shared/json"
import type { Client } from "@acp-lifetime/acp/SessionSource"

/** An MCP server as its client knows it. `client` is absent once that client has disconnected. */
export interface Provided {
  readonly client: Client | undefined
  readonly serverId: string
  readonly name: string | undefined
}

/**
 * A server's id is unique only within one client, but all clients share the agent. The agent may therefore be given a
 * different id for a server.
 */
export class McpServers {
  readonly #byAgentId = new Map<unknown, Provided>()

  find(agentId: unknown): Provided | undefined {
    return this.#byAgentId.get(agentId)
  }

  /** The agent's ids for one of this client's servers. */
  agentIdsOf(client: Client, serverId: unknown): ReadonlyArray<unknown> {
    return [...this.#byAgentId].flatMap(([id, each]) =>
      each.client === client && each.serverId === serverId ? [id] : [],
    )
  }

  /**
   * Records the servers with which a client opens a session, and returns the opening parameters with the agent's ids.
   * `present` holds the session's current parameters. If the client of an existing server has disconnected, this
   * client's server of the same name replaces that server.
   */
  declare(client: Client, opening: Fields, present: Fields = {}): Fields {
    if (!listOf(opening.mcpServers).some(({ type }) => type === "acp")) return opening
    const mcpServers = listOf(opening.mcpServers).map((server) => {
      const serverId = stringAt(server, "serverId")
      if (server.type !== "acp" || serverId === undefined) return server
      const name = stringAt(server, "name")
      const presentId = listOf(present.mcpServers).find((each) => each.name === name)?.serverId
      const before = this.find(presentId)
      const takesOver = before && (!before.client || (before.client === client && before.serverId === serverId))
      const agentId = takesOver ? presentId : (this.agentIdsOf(client, serverId)[0] ?? this.#unusedId(serverId))
      this.#byAgentId.set(agentId, { client, serverId, name })
      return { ...server, serverId: agentId }
    })
    return { ...opening, mcpServers }
  }

  /** The client's ids stay taken, so that its sessions' messages never reach another client's server by chance. */
  forget(client: Client): void {
    for (const [id, each] of this.#byAgentId) {
      if (each.client === client) this.#byAgentId.set(id, { ...each, client: undefined })
    }
  }

  #unusedId(wanted: string): string {
    return this.#byAgentId.has(wanted) ? crypto.randomUUID() : wanted
  }
}
