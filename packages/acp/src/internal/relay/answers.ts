/** A relayed agent's answers to the prompts of a turn, from which the client's own prompt gets its answer. */
import type { Turn } from "@acp-lifetime/core"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { AgentRefused, type TurnFailed } from "../connection/errors.ts"
import { at, type Fields, fieldsOf, numberAt, stringAt } from "@acp-lifetime/shared/json"
import { answerMethod } from "./port.ts"

type Answer = Effect.Effect<Acp.PromptResponse, TurnFailed | AgentRefused>

/** Follows one session's updates. */
export class Answers {
  /** The turn before the latest is kept too, since the next one may start before its prompt has been answered. */
  #turns: ReadonlyArray<{ readonly turnId: string; readonly answers: Array<Fields> }> = []

  /** Returns whether the update was an answer, which the client is not shown. */
  take(update: Turn.Update): boolean {
    if (update._tag === "TurnStarted") this.#turns = [...this.#turns.slice(-1), { turnId: update.turnId, answers: [] }]
    if (update._tag !== "Relayed" || update.method !== answerMethod) return false
    this.#turns.at(-1)?.answers.push(fieldsOf(update.params))
    return true
  }

  /** The agent's last answer in a turn. `own` is the library's, which knows of stops and of the usage of all cycles. */
  answerTo({ turnId, outcome }: Turn.Result, own: Answer): Answer {
    const answers = this.#turns.find((turn) => turn.turnId === turnId)?.answers ?? []
    const { result, error } = answers.at(-1) ?? {}
    const message = stringAt(error, "message")
    if (outcome._tag === "Failed" && outcome.failure.message === message) {
      return Effect.fail(
        new AgentRefused({ code: numberAt(error, "code") ?? -32603, message, data: at(error, "data") }),
      )
    }
    if (result === undefined) return own
    const theirs = fieldsOf(result)
    return Effect.map(own, ({ stopReason, usage, _meta }) => ({
      ...theirs,
      stopReason:
        stopReason === "end_turn" && theirs.stopReason !== "cancelled" ? (theirs.stopReason ?? stopReason) : stopReason,
      ...(answers.length > 1 && usage && { usage }),
      ...(_meta && { _meta: { ...fieldsOf(theirs._meta), ..._meta } }),
    })) as Answer
  }
}
