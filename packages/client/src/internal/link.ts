/** The client's end of a link. It connects again after a cut, and repeats the calls that are still unanswered. */
import { type Call, callBytes, type CallError, group, notAdmittedCode } from "@acp-lifetime/host/SessionRpc"
import { doubling } from "@acp-lifetime/shared/backoff"
import { messageOf } from "@acp-lifetime/shared/messageOf"
import { BatchReader } from "@acp-lifetime/shared/updateBatches"
import * as Cause from "effect/Cause"
import * as Deferred from "effect/Deferred"
import type * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Exit from "effect/Exit"
import * as Latch from "effect/Latch"
import * as Predicate from "effect/Predicate"
import * as Queue from "effect/Queue"
import type * as Rpc from "effect/rpc/Rpc"
import type * as RpcClient from "effect/rpc/RpcClient"
import { RpcClientError } from "effect/rpc/RpcClientError"
import * as Schema from "effect/Schema"
import * as Scope from "effect/Scope"
import * as Stream from "effect/Stream"
import { ClientError, type LinkState } from "./types.ts"

/** The calls of the group on one socket, or in memory. */
export type Transport = RpcClient.RpcClient.Flat<Call, RpcClientError>

type Tag = Exclude<Call["_tag"], "link" | "lists" | "updates">
export type Payload<T extends Tag> = Omit<Rpc.Payload<Rpc.ExtractTag<Call, T>>, "call">
export type Success<T extends Tag> = Rpc.Success<Rpc.ExtractTag<Call, T>>

export interface Link {
  readonly call: <T extends Tag>(tag: T, payload: Payload<T>) => Effect.Effect<Success<T>, ClientError>
  /** After a cut, the updates start again with the whole history. */
  readonly updates: (sessionId: string, lastTurns: number | undefined) => Stream.Stream<unknown, ClientError>
  /** After a cut, the lists go on with the latest. */
  readonly lists: Stream.Stream<Success<"list">, ClientError>
  /** Tries at once if the link is cut, and otherwise replaces a socket on which the host no longer answers. */
  readonly reconnect: Effect.Effect<void>
}

export interface Options {
  /** Makes a new transport, which lasts until the scope closes. */
  readonly dial: Effect.Effect<Transport, never, Scope.Scope>
  /** Names the host in messages. */
  readonly address: string
  readonly reconnectFor: Duration.Input
  readonly isFollowing?: boolean | undefined
  readonly onState?: ((state: LinkState) => void) | undefined
}

interface Connection {
  readonly transport: Transport
  readonly linkId: string
  /** Returns once this connection has been lost. */
  readonly lost: Effect.Effect<void>
  readonly close: Effect.Effect<void>
  /** The connection that replaces this one. It fails if the client gives up or is closed. */
  readonly next: Deferred.Deferred<Connection, ClientError>
}

type Failure = CallError | RpcClientError

/** The compiler cannot match a payload with a tag that is itself a type parameter. */
type Send = <T extends Tag>(tag: T, payload: unknown) => Effect.Effect<Success<T>, Failure>

const connectDeadline = "15 seconds"
const probeDeadline = "3 seconds"
const unlinkDeadline = "1 second"

const clientClosed = (): ClientError => new ClientError("closed", "The client has been closed.")

/** Whether a call has ended with its socket, and not with the host's answer. */
const isCut = (cause: Cause.Cause<unknown>): boolean => {
  const error = Cause.squash(cause)
  return Cause.hasInterruptsOnly(cause) || error instanceof RpcClientError || Predicate.isTagged(error, "SocketError")
}

const asClientError = (cause: Cause.Cause<Failure>): ClientError => {
  const error = Cause.squash(cause)
  if (!Cause.hasFails(cause)) return new ClientError("failed", messageOf(error))
  const failure = error as CallError
  return new ClientError(failure._tag === "FilesEdited" ? "files-edited" : failure.reason, failure.message)
}

function whyNotConnected(address: string, cause: Cause.Cause<unknown>): ClientError {
  const error = Cause.squash(cause)
  const reason = error instanceof RpcClientError ? error.reason : undefined
  if (reason?._tag === "SocketCloseError" && reason.code === notAdmittedCode) {
    return new ClientError("unauthorized", reason.closeReason ?? "The host has turned this client away.")
  }
  if (Cause.hasDies(cause) && !isCut(cause)) {
    return new ClientError("failed", `Could not connect to ${address}. ${messageOf(error)}`)
  }
  // Node says why a socket did not open, and a browser does not.
  const event = reason?._tag === "SocketOpenError" ? reason.cause : undefined
  const detail = Predicate.hasProperty(event, "message") ? ` (${messageOf(event)})` : ""
  return new ClientError("unavailable", `No host answers at ${address}${detail}.`)
}

/** Checks a payload before it is sent, so that a caller's mistake gets a message which names the field. */
const validate = Effect.fnUntraced(function* (tag: Tag, payload: unknown): Effect.fn.Return<void, ClientError> {
  const { payloadSchema } = group.requests.get(tag) as Call
  yield* Schema.decodeUnknownEffect(Schema.toType(payloadSchema))(payload, { onExcessProperty: "error" }).pipe(
    Effect.mapError(({ message }) => new ClientError("invalid", message)),
  )
  // The host would cut the socket, and the call would then be repeated without end.
  if (new TextEncoder().encode(JSON.stringify(payload)).length > callBytes) {
    return yield* Effect.fail(new ClientError("too-large", `One call may hold ${callBytes / 2 ** 20} MiB at most.`))
  }
})

/** Opens a link, and fails if the first attempt does. */
export const makeLink = Effect.fnUntraced(function* ({
  dial,
  address,
  reconnectFor,
  isFollowing,
  onState,
}: Options): Effect.fn.Return<Link, ClientError, Scope.Scope> {
  const scope = yield* Effect.scope
  const sockets = yield* Scope.fork(scope)

  const connect = Effect.fnUntraced(function* (resume: string | undefined) {
    const socket = yield* Scope.fork(sockets)
    const close = Scope.close(socket, Exit.void)
    return yield* Effect.gen(function* () {
      const transport = yield* dial
      const ids = yield* transport("link", { resume, isFollowing }, { asQueue: true })
      const linkId = yield* Queue.take(ids)
      const lost = Effect.ignoreCause(Queue.take(ids))
      return { transport, linkId, lost, close, next: Deferred.makeUnsafe() } satisfies Connection as Connection
    }).pipe(
      Scope.provide(socket),
      Effect.timeout(connectDeadline),
      Effect.catchCause((cause) => Effect.fail(whyNotConnected(address, cause))),
      Effect.onError(() => close),
    )
  })

  let latest = yield* connect(undefined)
  let isConnected = true
  const current = Effect.suspend(() => (isConnected ? Effect.succeed(latest) : Deferred.await(latest.next)))

  const gaveUp = new ClientError("uncertain", `The host at ${address} has been lost. A call may have taken effect.`)
  /** A listener that throws must not end the link. */
  const report = (state: LinkState): Effect.Effect<void> => Effect.sync(() => queueMicrotask(() => onState?.(state)))
  const isHurried = yield* Latch.make()
  const hurried = Effect.andThen(isHurried.await, isHurried.close)
  /** A socket of a device that has slept may look open for long. This returns once one has failed to answer in time. */
  const foundSilent = Effect.andThen(hurried, () =>
    Stream.runHead(latest.transport("link", { resume: latest.linkId, isFollowing })).pipe(
      Effect.timeout(probeDeadline),
    ),
  ).pipe(Effect.forever, Effect.ignoreCause)

  /** When it is hurried, this drops the attempt that is under way, and starts its pauses anew. */
  const connectAgain: Effect.Effect<Connection, ClientError> = Effect.suspend(() => connect(latest.linkId)).pipe(
    Effect.retry({ schedule: doubling("100 millis", "5 seconds"), while: ({ reason }) => reason !== "unauthorized" }),
    Effect.raceFirst(Effect.as(hurried, undefined)),
    Effect.flatMap((connection) => (connection ? Effect.succeed(connection) : connectAgain)),
  )

  yield* Effect.gen(function* () {
    yield* Effect.raceFirst(latest.lost, foundSilent)
    isConnected = false
    yield* report({ _tag: "Offline" })
    yield* latest.close
    const replacement = yield* connectAgain.pipe(
      Effect.timeoutOrElse({ duration: reconnectFor, orElse: () => Effect.fail(gaveUp) }),
    )
    const { next } = latest
    latest = replacement
    isConnected = true
    yield* report({ _tag: "Online" })
    yield* Deferred.succeed(next, replacement)
  }).pipe(
    Effect.forever,
    Effect.catch((error) => Effect.andThen(report({ _tag: "Lost", error }), Deferred.fail(latest.next, error))),
    Effect.forkScoped,
  )

  let calls = 0
  let received: Array<number> = []

  const call = Effect.fnUntraced(function* <T extends Tag>(tag: T, payload: Payload<T>) {
    let connection = yield* current
    const id = ++calls
    // A repeated call keeps its link's id, so a host that has lost that link refuses it and does not run it again.
    const whole = { ...payload, call: { linkId: connection.linkId, id, received } }
    yield* validate(tag, whole)
    received = []
    for (;;) {
      const answer = (connection.transport as Send)(tag, whole)
      const replaced = Effect.andThen(Effect.exit(Deferred.await(connection.next)), Effect.interrupt)
      const exit = yield* Effect.exit(Effect.raceFirst(answer, replaced))
      if (Exit.isFailure(exit) && isCut(exit.cause)) connection = yield* Deferred.await(connection.next)
      else {
        received.push(id)
        return Exit.isSuccess(exit) ? exit.value : yield* Effect.fail(asClientError(exit.cause))
      }
    }
  })

  /** Opens a stream, and opens it again after each cut. */
  const acrossCuts = <A>(
    open: (transport: Transport) => Stream.Stream<A, Failure>,
    connected: Effect.Effect<Connection, ClientError> = current,
  ): Stream.Stream<A, ClientError> =>
    Stream.unwrap(
      Effect.map(connected, ({ transport, next }) =>
        Stream.catchCause(open(transport), (cause) =>
          isCut(cause) ? acrossCuts(open, Deferred.await(next)) : Stream.fail(asClientError(cause)),
        ),
      ),
    )

  yield* Effect.addFinalizer(
    Effect.fnUntraced(function* () {
      const unlink = isConnected ? call("unlink", {}) : Effect.void
      yield* Effect.ignore(Effect.timeout(Effect.interruptible(unlink), unlinkDeadline))
      isConnected = false
      yield* Deferred.fail(latest.next, clientClosed())
    }),
  )

  return {
    call,
    reconnect: Effect.asVoid(isHurried.open),
    updates: (sessionId, lastTurns) =>
      acrossCuts((transport) =>
        Stream.mapAccum(
          transport("updates", { sessionId, lastTurns, isFollowing }),
          () => new BatchReader(),
          (reader, batch) => [reader, reader.read(batch)],
        ),
      ),
    lists: acrossCuts((transport) => transport("lists", undefined)),
  }
})
