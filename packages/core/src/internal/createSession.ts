/** Creates a session with all that was asked for, or leaves none behind. */
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import type * as Scope from "effect/Scope"
import type { Amount } from "@acp-lifetime/shared/quantities"
import { Allow, type Backend, BackendError, BackendOptions, type NewSession, type SessionInfo } from "../Backend.ts"
import type { Settings } from "../Limits.ts"
import type { Agent } from "./agents/agent.ts"
import type { Roster } from "./agents/roster.ts"
import { within } from "./calls.ts"

/** The options of `Sessions.create`. */
export interface CreateOptions extends NewSession {
  /** The session's agent, if the host has `Agents.layer`. */
  readonly agent?: Agent | undefined
  /** Values for the backend's options by their ids, such as `{ model: "provider/name" }`. They are set in this order. */
  readonly options?: Readonly<Record<string, string>> | undefined
  /** Caps on what the session spends, which replace the default caps of the same units. They need `Budgets`. */
  readonly caps?: Amount | ReadonlyArray<Amount> | undefined
}

/** Gives a new session its caps before anyone can open it. `services` has the backend of that session. */
export type CapsHook = (
  session: SessionInfo,
  caps: ReadonlyArray<Amount>,
  services: Context.Context<Backend>,
) => Effect.Effect<void, BackendError>

const invalid = (message: string): BackendError => new BackendError({ reason: "invalid", message })

const mostChoicesNamed = 20

/** Adds to the refusal of an option's value the values that the option takes. */
const withChoices =
  (options: BackendOptions["Service"], session: SessionInfo, id: string) =>
  (refusal: BackendError): Effect.Effect<never, BackendError> =>
    Effect.flatMap(
      Effect.orElseSucceed(options.get(session), () => []),
      (all) => {
        const values = all.find((option) => option.id === id)?.choices.map(({ value }) => value) ?? []
        const more = values.length > mostChoicesNamed ? `, and ${values.length - mostChoicesNamed} more` : ""
        const named = `Choose one of: ${values.slice(0, mostChoicesNamed).join(", ")}${more}.`
        return values.length === 0 ? refusal : invalid(`${refusal.message.replace(/\.?$/, ".")} ${named}`)
      },
    )

const isAllow = Schema.is(Schema.UndefinedOr(Allow))

/** If anything is refused, or the call is interrupted once the backend has made the session, that session is deleted. */
export const createSession = Effect.fnUntraced(function* (
  agents: Roster,
  limits: Settings,
  applyCaps: CapsHook | undefined,
  { directory, agent, allow, ...setup }: CreateOptions,
): Effect.fn.Return<SessionInfo, BackendError, Scope.Scope> {
  const title = setup.title?.trim() || undefined
  const options = Object.entries(setup.options ?? {})
  const caps = [setup.caps ?? []].flat()
  if (!isAllow(allow)) return yield* invalid(`allow must be "read", "edit" or "all", not ${JSON.stringify(allow)}.`)
  if (caps.length > 0 && !applyCaps)
    return yield* invalid("Caps need budgets. Provide Budgets.layer or Unattended.layer.")

  const ofAgent = yield* agents.forAgent(agent, directory)
  const { backend } = ofAgent
  const backendOptions = Context.getOrUndefined(ofAgent.port, BackendOptions)
  if (options.length > 0 && !backendOptions) return yield* invalid("This backend has no options to set.")
  const session = yield* backend
    .create({ directory, ...(title && { title }), ...(allow && { allow }) })
    .pipe(within(limits.callDeadline, "create the session"))

  const prepare = Effect.gen(function* () {
    if (allow && session.allow !== allow) return yield* invalid(`This backend cannot be held to allow "${allow}".`)
    if (title && session.title !== title) return yield* invalid("This backend cannot give a session a title.")
    if (backendOptions) {
      for (const [id, value] of options)
        yield* backendOptions.set(session, id, value).pipe(
          Effect.catchIf(({ reason }) => reason === "invalid", withChoices(backendOptions, session, id)),
          within(limits.callDeadline, `set the option ${id}`),
        )
    }
    const adopted = yield* agents.adopt(ofAgent, session)
    if (applyCaps && caps.length > 0) yield* applyCaps(adopted, caps, (yield* agents.forSession(adopted.id)).port)
    return adopted
  })
  return yield* Effect.onError(prepare, () =>
    backend.remove(session.id).pipe(within(limits.callDeadline, "delete the session"), Effect.ignore({ log: "Warn" })),
  )
}, Effect.scoped)
