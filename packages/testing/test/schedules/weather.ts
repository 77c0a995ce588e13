/** Stands between the core and the scripted backend, and delays, loses and refuses what passes. */
import { Backend } from "@acp-lifetime/core"
import { Context, Effect, Layer } from "effect"
import type { Dice } from "./dice.ts"
import type { Plan } from "./plan.ts"

type Call<A> = Effect.Effect<A, Backend.BackendError>

/** The core repeats these, so one lost reply changes nothing. */
const repeated: ReadonlySet<string> = new Set(["admit", "barrier", "snapshot", "interrupt", "activity", "answer"])

/** Who is told of faults, and of each call just before and just after it takes effect. */
interface Listener {
  readonly note: (line: string) => void
  readonly landing?: (method: string) => void
  readonly landed?: (method: string) => void
}

export class Weather {
  /** Until it is set, and once it is cleared, calls pass untouched. */
  active = false
  readonly #dice: Dice
  readonly #kind: Plan["weather"]
  readonly #frail: Plan["frail"]
  readonly #referee: Listener
  readonly #lost = new Set<string>()

  constructor(dice: Dice, { weather, frail }: Pick<Plan, "weather" | "frail">, referee: Listener) {
    this.#dice = dice
    this.#kind = weather
    this.#frail = frail
    this.#referee = referee
  }

  /** Whether a request or a reply of this call has been lost. */
  hasLost(method: string): boolean {
    return this.#lost.has(method)
  }

  #fail(method: string, reason: Backend.BackendError["reason"], what: string): Call<never> {
    this.#referee.note(`FAULT ${method}: ${what}`)
    return Effect.fail(new Backend.BackendError({ reason, message: `${method}: ${what}` }))
  }

  #meet(method: string, leg: "request" | "reply"): Call<void> {
    const dice = this.#dice
    if (!this.active || this.#kind === "calm") return Effect.void
    const hostile = this.#kind === "hostile"
    // A held command has no deadline, and neither has a barrier, so only a stop would end their wait.
    if (hostile && method !== "run" && method !== "barrier" && dice.chance(3)) {
      this.#referee.note(`FAULT ${method}: the ${leg} hangs`)
      return Effect.never
    }
    if (hostile && leg === "request" && dice.chance(this.#frail.includes(method) ? 50 : 6))
      return this.#fail(method, dice.pick(["failed", "unavailable"]), "refused")
    if (dice.chance(5) && (hostile || (repeated.has(method) && !this.#lost.has(method)))) {
      this.#lost.add(method)
      return this.#fail(method, "uncertain", `the ${leg} is lost`)
    }
    if (hostile && dice.chance(4)) return Effect.sleep(dice.pick([1500, 4000, 7000]))
    if (dice.chance(40)) return Effect.sleep(dice.pick([1, 10, 50, 100]))
    return dice.chance(30) ? Effect.yieldNow : Effect.void
  }

  #disturb<Args extends Array<unknown>, A>(method: string, call: (...args: Args) => Call<A>) {
    const referee = this.#referee
    const land = (args: Args): Call<A> =>
      Effect.suspend(() => {
        referee.note(`backend: ${method}`)
        referee.landing?.(method)
        return Effect.tap(call(...args), () => Effect.sync(() => referee.landed?.(method)))
      })
    return (...args: Args): Call<A> =>
      Effect.suspend(() => this.#meet(method, "request")).pipe(
        Effect.andThen(land(args)),
        Effect.tap(() => this.#meet(method, "reply")),
      )
  }

  #all<Service extends object>(service: Service, ...methods: ReadonlyArray<keyof Service & string>): Service {
    const disturbed = methods.map((name) => [name, this.#disturb(name, service[name] as () => Call<unknown>)])
    return { ...service, ...Object.fromEntries(disturbed) }
  }

  readonly layer = Layer.effectContext(
    Effect.gen({ self: this }, function* () {
      const backend = this.#all(
        yield* Backend.Backend,
        "snapshot",
        "admit",
        "withdraw",
        "interrupt",
        "barrier",
        "answer",
      )
      const commands = this.#all(yield* Backend.BackendCommands, "run", "announce")
      const history = this.#all(yield* Backend.BackendHistory, "activity", "fork", "stage", "commit", "clear")
      return Context.make(Backend.Backend, backend).pipe(
        Context.add(Backend.BackendCommands, commands),
        Context.add(Backend.BackendHistory, history),
      )
    }),
  )
}
