/** Keeps the agent's answers to a session's prompts, from which a v1 client's own prompt gets its answer. */
import { type Call, ProtocolError } from "@acp-lifetime/acp/SessionSource"
import type { Turn } from "@acp-lifetime/core"
import { fieldsOf } from "@acp-lifetime/shared/json"
import type * as Acp from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import * as Result from "effect/Result"
import type { AgentRefused } from "../process/connection.ts"

/** A client that reads slowly may ask for the answer of a turn after many later turns have run. */
const turnsKept = 100

/** The agent's latest answer in a turn. A turn with steers or follow-ups sends the agent several prompts. */
interface TurnAnswer {
  readonly latest: Result.Result<unknown, AgentRefused>
  readonly isOneOfSeveral: boolean
}

/** The answers of one session, by turn. */
export class Answers {
  readonly #byTurn = new Map<string, TurnAnswer>()
  #turnId: string | undefined

  /** Names the turn of the next answer. A prompt whose inputs name no turn belongs to the turn before. */
  expect(turnId: string | undefined): void {
    this.#turnId = turnId ?? this.#turnId
  }

  add(answer: TurnAnswer["latest"]): void {
    if (this.#turnId === undefined) return
    this.#byTurn.set(this.#turnId, { latest: answer, isOneOfSeveral: this.#byTurn.has(this.#turnId) })
    const [oldest = ""] = this.#byTurn.keys()
    if (this.#byTurn.size > turnsKept) this.#byTurn.delete(oldest)
  }

  /** Merges the agent's answer with `own`, the library's, which knows of stops and of the usage of all the turn's prompts. */
  answerTo({ turnId, outcome }: Turn.Result, own: Call<Acp.PromptResponse>): Call<Acp.PromptResponse> {
    const answer = this.#byTurn.get(turnId)
    if (!answer) return own
    if (Result.isFailure(answer.latest)) {
      const { code, message, data } = answer.latest.failure
      const isCause = outcome._tag === "Failed" && message.endsWith(outcome.failure.message)
      return isCause ? Effect.fail(new ProtocolError({ code, message, data })) : own
    }
    const theirs = fieldsOf(answer.latest.success)
    return Effect.map(own, ({ stopReason, usage, _meta }) => ({
      ...theirs,
      stopReason:
        stopReason === "end_turn" && theirs.stopReason !== "cancelled" ? (theirs.stopReason ?? stopReason) : stopReason,
      ...(answer.isOneOfSeveral && usage && { usage }),
      ...(_meta && { _meta: { ...fieldsOf(theirs._meta), ..._meta } }),
    })) as Call<Acp.PromptResponse>
  }
}
