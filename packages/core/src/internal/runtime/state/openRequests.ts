/** The permission requests and questions of a session and its children that wait for an answer. */
import * as Effect from "effect/Effect"
import * as Fiber from "effect/Fiber"
import type { Answer, BackendError } from "../../../Backend.ts"
import type { Of, SessionEvent } from "../../../SessionEvent.ts"
import { retried, within } from "../../calls.ts"
import type { Services } from "../services.ts"

/** A permission request or a question. */
export type UserRequest = Of<"PermissionAsked" | "QuestionAsked">

/** Sends the answer to a request that the session's own backend has not asked. */
type SendAnswer = (requestId: string, answer: Answer) => Effect.Effect<unknown, BackendError>

interface Open {
  readonly request: UserRequest
  readonly send: SendAnswer | undefined
  /** The consumers that cannot answer the request, each with the answer to send if no consumer can. */
  readonly passes: Map<object, Answer>
  /** The call that sends the first answer to the backend. A failed call is forgotten, so that another consumer may answer. */
  delivery?: Fiber.Fiber<void, BackendError> | undefined
}

/** Starts a call that goes on even if the consumer that answered leaves. */
type Start = (call: Effect.Effect<void, BackendError>) => Effect.Effect<Fiber.Fiber<void, BackendError>>

/** The one list of open requests that every consumer of a runtime shares. */
export class OpenRequests {
  readonly #services: Services
  readonly #start: Start
  readonly #open = new Map<string, Open>()
  /** The ids of the requests that no turn has shown, as after an outage. The next turn asks them. */
  readonly #forNextTurn = new Set<string>()

  constructor(services: Services, start: Start) {
    this.#services = services
    this.#start = start
  }

  get all(): ReadonlyArray<UserRequest> {
    return Array.from(this.#open.values(), ({ request }) => request)
  }

  /** The requests whose answer is not on its way to the backend. */
  get unanswered(): ReadonlyArray<UserRequest> {
    return [...this.#open.values()].flatMap(({ request, delivery }) => (delivery ? [] : [request]))
  }

  get isEmpty(): boolean {
    return this.#open.size === 0
  }

  /** Whether a request waits for a turn in which to be asked. */
  get needsTurn(): boolean {
    return this.#forNextTurn.size > 0
  }

  /** Adds a request when the backend asks it, and removes it when it is settled. */
  track(event: SessionEvent, send?: SendAnswer): void {
    if (event._tag === "RequestSettled") {
      this.#open.delete(event.requestId)
      this.#forNextTurn.delete(event.requestId)
    } else if (event._tag === "PermissionAsked" || event._tag === "QuestionAsked") {
      if (!this.#open.has(event.requestId)) this.#open.set(event.requestId, { request: event, send, passes: new Map() })
    }
  }

  /** Leaves a request for the next turn to ask, because no turn is running now. */
  keepForNextTurn(requestId: string): void {
    this.#forNextTurn.add(requestId)
  }

  /** Calls `ask` once for each request that was kept for the turn which has now started. */
  askKept(ask: (request: UserRequest) => void): void {
    for (const request of this.all) if (this.#forNextTurn.delete(request.requestId)) ask(request)
  }

  /** Sends the first answer. A later answer waits for that call, and is sent only if that call fails. */
  answer(requestId: string, answer: Answer): Effect.Effect<"Answered" | "AlreadySettled", BackendError> {
    return Effect.gen({ self: this }, function* () {
      const open = this.#open.get(requestId)
      if (!open) return "AlreadySettled"
      if (open.delivery) {
        const earlier = yield* Fiber.await(open.delivery)
        return earlier._tag === "Success" ? "AlreadySettled" : yield* this.answer(requestId, answer)
      }
      const { backend, limits } = this.#services
      const call = Effect.suspend(() =>
        Effect.asVoid(open.send?.(requestId, answer) ?? backend.answer(open.request.sessionId, requestId, answer)),
      )
      const delivery = yield* this.#start(within(limits.callDeadline, "take the answer")(call))
      open.delivery = delivery
      delivery.addObserver((exit) => exit._tag === "Failure" && (open.delivery = undefined))
      yield* Fiber.join(delivery)
      return "Answered"
    })
  }

  /** Notes that a consumer cannot answer a request. */
  pass(requestId: string, consumer: object, fallback: Answer): void {
    this.#open.get(requestId)?.passes.set(consumer, fallback)
  }

  /** Sends the fallback of each request that none of these consumers can answer. */
  dismissUnanswerable(consumers: ReadonlyArray<object>): Effect.Effect<void> {
    return Effect.forEach(
      [...this.#open],
      ([requestId, { passes }]) => {
        const [fallback, ...others] = consumers.map((consumer) => passes.get(consumer))
        if (fallback === undefined || others.includes(undefined)) return Effect.void
        return Effect.catch(retried(this.answer(requestId, fallback)), ({ message }) =>
          Effect.logWarning(`Could not dismiss a request that no client can answer: ${message}`),
        )
      },
      { discard: true },
    )
  }
}
