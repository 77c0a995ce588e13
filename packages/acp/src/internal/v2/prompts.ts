/** `session/prompt` in v2, from the request to the point where a message is handed over or a command is run here. */
import { Content, type Turn } from "@acp-lifetime/core"
import type * as V2 from "@agentclientprotocol/sdk/experimental/v2/unstable"
import * as Deferred from "effect/Deferred"
import { onAbort } from "@acp-lifetime/shared/onAbort"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { Block, fromBlocks } from "../translation/content.ts"
import { deliveryOf, refuseRepeat } from "../session/resentPrompts.ts"
import { type AgentError, Cancelled, InvalidParams } from "../connection/errors.ts"
import { delayingClose, parse, startResponding, unlessDisconnected } from "../session/promptSteps.ts"
import type { Peer, Services } from "../connection/services.ts"
import type { OpenSession } from "../session/openSession.ts"
import { isEmpty } from "../editors/typedText.ts"
import type { Deliveries } from "./incomingMessages.ts"
import { takesBlock } from "./initialize.ts"
import { type Inserted, turnIdOf } from "./inserted.ts"

/** The prompts of one client in one session. */
export interface Prompts {
  readonly prompt: (params: V2.PromptRequest, signal: AbortSignal) => Effect.Effect<V2.PromptResponse, AgentError>
  /** How many commands that are no turn are running. */
  readonly localCommands: () => number
}

/** What the prompts work with. */
export interface Parts {
  readonly services: Services
  readonly peer: Peer
  readonly session: () => OpenSession
  readonly inserted: Inserted
  readonly deliveries: Deliveries
  /** Shows the client a message of its own that the runtime does not report. */
  readonly echo: (prompted: Turn.UpdateOf<"Prompted">) => Effect.Effect<void>
  /** Reports how many commands that are no turn are running. `outcome` is given if one of them has just ended. */
  readonly showLocalCommands: (count: number, outcome?: Turn.Outcome) => Effect.Effect<void>
}

/** A prompt that has no answer yet. The requests that repeat its key share it. */
interface Open {
  readonly turnId: string
  readonly content: ReadonlyArray<Content.Content>
  readonly hasKey: boolean
  readonly isRepeated: boolean
  readonly answer: Deferred.Deferred<string, AgentError>
  readonly unwanted: Deferred.Deferred<void>
}

const isBlock = Schema.is(Block)

const invalid = (message: string): InvalidParams => new InvalidParams({ message, data: { field: "prompt" } })

const contentOf = Effect.fnUntraced(function* (services: Parts["services"], blocks: ReadonlyArray<V2.ContentBlock>) {
  const unknown = blocks.find((block): boolean => !isBlock(block) || !takesBlock(services, block.type))
  if (unknown) return yield* invalid(`this agent takes no content of the type "${unknown.type}"`)
  const content = yield* fromBlocks(blocks as ReadonlyArray<Block>)
  return isEmpty(content) ? yield* invalid("the message is empty") : content
})

/** Makes the prompts of one session. */
export const make = ({ services, peer, session, inserted, deliveries, echo, showLocalCommands }: Parts): Prompts => {
  const open = new Map<string, Open>()
  /** Completes when the latest prompt has been handed over. The next one waits for that, which keeps their order. */
  let latestHandover: Deferred.Deferred<void> | undefined
  let localCommands = 0

  /** Starts work that a close waits for, and runs it up to its first wait. */
  const start = (work: Effect.Effect<unknown, unknown>): Effect.Effect<unknown> =>
    Effect.forkIn(delayingClose(session(), work), session().scope, { startImmediately: true })

  /** Gives the prompt the outcome of `work`. If the session is closed first, the prompt fails as cancelled. */
  const answering = ({ answer }: Open, work: Effect.Effect<string, AgentError>): Effect.Effect<unknown> =>
    Deferred.into(
      Effect.onInterrupt(work, () => Deferred.fail(answer, new Cancelled())),
      answer,
    )

  /** Runs a command that is no turn, such as `/status`. Its message is shown, but is no part of the history. */
  const runLocally = Effect.fnUntraced(function* (
    prompt: Open,
    { command, content }: Turn.Request,
    respond: Effect.Effect<string>,
    isStopped: () => boolean,
  ) {
    const { turnId } = prompt
    yield* echo({ _tag: "Prompted", turnId, content: Content.from(content), command })
    yield* Deferred.succeed(prompt.answer, turnId)
    yield* showLocalCommands(++localCommands)
    const end = Effect.suspend(() => {
      const outcome: Turn.Outcome = isStopped() ? { _tag: "Stopped", intent: "cancel" } : { _tag: "Completed" }
      return showLocalCommands(--localCommands, outcome)
    })
    yield* startResponding(services, session(), respond).pipe(
      Effect.flatMap(({ ended }) => ended),
      Effect.ignoreCause({ log: "Error" }),
      Effect.andThen(end),
      start,
    )
  })

  const handOver = Effect.fnUntraced(function* (prompt: Open, isStopped: () => boolean) {
    const { turnId, content, answer, unwanted } = prompt
    const earlier = prompt.hasKey ? yield* inserted.find(turnId) : undefined
    if (earlier !== undefined) return yield* Deferred.succeed(answer, earlier)
    if (isStopped() || Deferred.isDoneUnsafe(unwanted)) return yield* new Cancelled()
    const { request, respond } = yield* parse({}, session(), content)
    if (!request.command || !respond) {
      return yield* start(answering(prompt, deliveries.deliver({ turnId, request, isStopped, unwanted })))
    }
    if (prompt.hasKey && (yield* inserted.hasRunLocally(turnId))) return yield* Deferred.succeed(answer, turnId)
    // The host that was first sent the command may have had no journal on disk.
    if (prompt.isRepeated) return yield* refuseRepeat(request.command.name)
    if (prompt.hasKey) yield* inserted.recordLocal(turnId)
    return yield* runLocally(prompt, request, respond, isStopped)
  })

  const admit = Effect.fnUntraced(function* (prompt: Open) {
    const stop = session().nextStop()
    const previous = latestHandover
    const handover = (latestHandover = Deferred.makeUnsafe<void>())
    open.set(prompt.turnId, prompt)
    yield* (previous ? Deferred.await(previous) : Effect.void).pipe(
      Effect.andThen(handOver(prompt, () => Deferred.isDoneUnsafe(stop))),
      Effect.onInterrupt(() => Deferred.fail(prompt.answer, new Cancelled())),
      Effect.catchCause((cause) => Deferred.failCause(prompt.answer, cause)),
      Effect.ensuring(Deferred.succeed(handover, undefined)),
      start,
    )
  })

  return {
    localCommands: () => localCommands,
    prompt: Effect.fnUntraced(function* (params, signal) {
      const content = yield* contentOf(services, params.prompt)
      const { messageId, isRepeated = false } = deliveryOf(params._meta)
      const key = params.idempotencyKey ?? messageId
      const turnId = key === undefined ? crypto.randomUUID() : turnIdOf(params.sessionId, key)
      const earlier = open.get(turnId)
      const prompt: Open = earlier ?? {
        turnId,
        content,
        hasKey: key !== undefined,
        isRepeated,
        answer: Deferred.makeUnsafe(),
        unwanted: Deferred.makeUnsafe(),
      }
      if (!earlier) yield* admit(prompt)
      const withdraw = (): void => unlessDisconnected(peer, () => Deferred.doneUnsafe(prompt.unwanted, Effect.void))
      onAbort(signal, withdraw)
      // A close that leaves the work alone still withdraws the prompts that are not in the conversation yet.
      const onClose = Deferred.await(session().abandoned).pipe(Effect.map(withdraw), Effect.andThen(Effect.never))
      const answered = Effect.raceFirst(Deferred.await(prompt.answer), onClose).pipe(
        Effect.ensuring(Effect.sync(() => open.get(turnId) === prompt && open.delete(turnId))),
      )
      return { messageId: yield* delayingClose(session(), answered) }
    }),
  }
}
