/**
 * Chooses a connection's protocol version. The SDK's router is not used, for two reasons. It imports the schemas of v2, which
 * must not load for a v1 client. It also refuses version 0 and any request before `initialize`, which this agent serves in v1.
 */
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Predicate from "effect/Predicate"

/** A version of ACP that the agent speaks. */
export type Version = 1 | 2

/** Hands one stream to the versions in turn. A connection begins in v1. */
export interface Negotiation {
  /** The messages for one version. The stream ends before an `initialize` that asks for the other version. */
  readonly streamFor: (version: Version) => Acp.Stream
  /** The version that takes over from the stream that has ended, or `undefined` if the client has gone. */
  readonly next: () => Version | undefined
}

const highestVersion = 0xffff

/**
 * The highest supported version that is not above the requested one. Invalid parameters are left for the SDK to report.
 */
const versionFor = (params: unknown): Version | undefined => {
  const asked = Predicate.hasProperty(params, "protocolVersion") ? params.protocolVersion : undefined
  if (typeof asked !== "number" || !Number.isInteger(asked) || asked < 1 || asked > highestVersion) return undefined
  return asked === 1 ? 1 : 2
}

/** A client may repeat `initialize`, with another version too, until it has made another request. */
export const makeNegotiation = ({ readable, writable }: Acp.Stream): Negotiation => {
  const reader = readable.getReader()
  let phase: "new" | "initializing" | "settled" = "new"
  let handover: { readonly version: Version; readonly initialize: Acp.AnyMessage } | undefined

  const askedFor = (message: unknown): Version | undefined => {
    if (phase === "settled" || !Predicate.hasProperty(message, "method") || !("id" in message)) return undefined
    if (message.method === "initialize") phase = "initializing"
    else if (phase === "initializing") phase = "settled"
    return phase === "initializing" && "params" in message ? versionFor(message.params) : undefined
  }

  const messagesFor = (own: Version): ReadableStream<Acp.AnyMessage> =>
    new ReadableStream(
      {
        start: (controller) => {
          if (handover) controller.enqueue(handover.initialize)
          handover = undefined
        },
        pull: async (controller) => {
          const { done, value: message } = await reader.read()
          if (done) return controller.close()
          const version = askedFor(message) ?? own
          if (version === own) return controller.enqueue(message)
          handover = { version, initialize: message }
          controller.close()
        },
        cancel: (reason) => reader.cancel(reason),
      },
      { highWaterMark: 0 },
    )

  return { streamFor: (version) => ({ readable: messagesFor(version), writable }), next: () => handover?.version }
}
