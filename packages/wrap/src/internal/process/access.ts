/**
 * How the agent reaches its model: the login and the providers that a client has set. They last only as long as the
 * agent's process, so each new process is sent them again. They hold secrets, so they are kept in memory alone.
 */
import * as Effect from "effect/Effect"
import * as Semaphore from "effect/Semaphore"
import { at, type Fields, fieldsOf, stringAt } from "@acp-lifetime/shared/json"
import { type CallError, failure } from "./connection.ts"
import type { Agent } from "./launcher.ts"

/** The latest request about the login, or about one provider. */
interface Choice {
  readonly method: string
  readonly params: Fields
  /** The latest process that has accepted the request. */
  acceptedBy?: Agent
  /** The latest process that has not accepted it, and what the user is told. */
  refusal?: { readonly by: Agent; readonly message: string }
}

const login = "login"
const answerSeconds = 60
/** A bridge adds this key to a request that it sends again on a new connection. */
const repeatedKey = "acp-lifetime/repeated"

/** The name of what a request chooses, if it is about the login or a provider. Sessions store these names. */
export const accessNameOf = (method: string, params: unknown): string | undefined => {
  if (method === "authenticate" || method === "logout") return login
  const isAboutProvider = method === "providers/set" || method === "providers/disable"
  return isAboutProvider ? `provider ${JSON.stringify(stringAt(params, "providerId") ?? "")}` : undefined
}

/**
 * Whether a choice sends model calls to a gateway. Without that choice the agent would silently use its default
 * endpoint, whereas it stores or asks for any other login by itself.
 */
const isGateway = ({ method, params }: Choice): boolean =>
  method === "providers/set" || !!at(params, "_meta", "gateway")

const lostMessage = (name: string): string => {
  const [what, undo] = name === login ? ["a gateway login", "log out"] : [`the ${name}`, "disable the provider"]
  return (
    `This session uses ${what} that an editor had set. That is never stored, and has not been set since the restart, ` +
    `so nothing was sent to the model. Set it again in the editor, or ${undo} there to use the agent's default.`
  )
}

/** The choices of all clients. The latest for each name counts. */
export class Access {
  readonly #choices = new Map<string, Choice>()
  readonly #lock = Semaphore.makeUnsafe(1)

  /** Passes on a client's request, and keeps it if the agent accepts it. */
  choose(agent: Agent, name: string, method: string, given: unknown): Effect.Effect<unknown, CallError> {
    return Effect.suspend(() => {
      const { _meta, ...rest } = fieldsOf(given)
      const { [repeatedKey]: isRepeated, ...meta } = fieldsOf(_meta)
      if (!isRepeated) {
        const keep = () => this.#keep(name, { method, params: fieldsOf(given), acceptedBy: agent })
        return Effect.tap(agent.request(method, given), () => Effect.sync(keep))
      }
      // No user waits for this answer, so the request is left to `restore`, whose failure reaches the next prompt.
      const params = Object.keys(meta).length > 0 ? { ...rest, _meta: meta } : rest
      if (!this.#choices.has(name)) this.#keep(name, { method, params })
      return Effect.succeed({})
    })
  }

  /**
   * Sends the agent the choices that it lacks, in order. A choice that this agent has refused is sent again only with
   * `retry`.
   */
  restore(agent: Agent, { retry = false } = {}): Effect.Effect<void> {
    const send = ([name, choice]: readonly [string, Choice]): Effect.Effect<void> => {
      const isSettled = choice.acceptedBy === agent || (choice.refusal?.by === agent && !retry)
      if (isSettled || choice.method === "logout" || this.#choices.get(name) !== choice) return Effect.void
      return agent.request(choice.method, choice.params).pipe(
        Effect.timeoutOrElse({
          duration: `${answerSeconds} seconds`,
          orElse: () => failure(`The agent has not answered in ${answerSeconds} s.`),
        }),
        Effect.match({
          onSuccess: () => void (choice.acceptedBy = agent),
          onFailure: (error) => {
            const message = `The ${name} could not be set again after a restart, so nothing was sent to the model. ${error.message}`
            choice.refusal = { by: agent, message }
          },
        }),
      )
    }
    return this.#lock.withPermit(Effect.suspend(() => Effect.forEach([...this.#choices], send, { discard: true })))
  }

  /** Why a session that has used these gateways must not be prompted in this process, if there is a reason. */
  obstacle(agent: Agent, gateways: ReadonlyArray<string> = []): string | undefined {
    const lost = gateways.find((name) => !this.#choices.has(name))
    if (lost !== undefined) return lostMessage(lost)
    const refused = [...this.#choices.values()].find((each) => each.acceptedBy !== agent && each.refusal?.by === agent)
    return refused?.refusal?.message
  }

  /**
   * Gives a session's gateways from now on: those that are set now, and the session's earlier gateways that no client
   * has changed.
   */
  gatewaysAfter(earlier: ReadonlyArray<string> = []): ReadonlyArray<string> {
    const current = [...this.#choices].flatMap(([name, choice]) => (isGateway(choice) ? [name] : []))
    return [...earlier.filter((name) => !this.#choices.has(name)), ...current]
  }

  #keep(name: string, choice: Choice): void {
    this.#choices.delete(name)
    this.#choices.set(name, choice)
  }
}
