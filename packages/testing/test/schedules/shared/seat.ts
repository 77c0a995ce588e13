/** One user's ACP client, from when it opens the session until it leaves. */
import { Effect } from "effect"
import { connectEditor, type Editor, type Sent, type Version } from "../editor.ts"
import type { Stage } from "./cast.ts"
import type { Host } from "./host.ts"
import type { Job } from "./referee.ts"

export interface Seat {
  readonly name: string
  readonly client: Editor
  readonly prompts: Array<Sent & { readonly job: Job }>
  /** How many of the agent's requests the user has answered. */
  answers: number
  isStalled: boolean
}

export const connect = Effect.fnUntraced(function* ({ dice, name }: Stage, host: Host, version: Version) {
  const connecting = connectEditor(version, { subagents: dice.chance(50), shared: true })
  const client = yield* Effect.provideContext(connecting, host.services)
  const seat: Seat = { name: name("user"), client, prompts: [], answers: 0, isStalled: false }
  return seat
})

export const canAnswer = ({ client, answers, isStalled }: Seat): boolean =>
  !isStalled &&
  answers < client.frames.filter(({ from, id, method }) => from === "agent" && method && id !== undefined).length

/** Answers every request that the client has been sent, also one that has been withdrawn. A question gets the user's name. */
export const answer = Effect.fnUntraced(function* ({ referee, time }: Stage, seat: Seat) {
  while (canAnswer(seat)) {
    const ask = yield* seat.client.asked(++seat.answers)
    const [question] = /question\d+/.exec(JSON.stringify(ask.params)) ?? []
    referee.note(`${seat.name} answers ${question ?? "a subagent"}, whose request is ${ask.state()}`)
    if (question && ask.state() === "open") referee.answering(question, seat.name)
    yield* question ? ask.respond({ action: "accept", content: { name: seat.name } }) : ask.choose("allow_once")
    yield* time.settle
  }
})
