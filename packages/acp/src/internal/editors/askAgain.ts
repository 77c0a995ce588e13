/** Asks again, under the next prompt, for an editor that only shows a request while a prompt is open. */
import * as Deferred from "effect/Deferred"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Schema from "effect/Schema"
import type { Editor } from "./editors.ts"

/** Ties one session's requests to its prompts. */
export interface AskAgain {
  /** Runs `request`, and runs it again at each new prompt until the user has answered. */
  readonly untilSeen: <Response>(request: Effect.Effect<Response>) => Effect.Effect<Response>
  /** Runs the handler of a prompt. */
  readonly duringPrompt: <A, E>(handler: Effect.Effect<A, E>) => Effect.Effect<A, E>
}

const isCancelled = Schema.is(Schema.Struct({ outcome: Schema.Struct({ outcome: Schema.Literal("cancelled") }) }))

const askOnce: AskAgain = { untilSeen: (request) => request, duringPrompt: (handler) => handler }

/** For any other editor, both functions return their argument. */
export const make = (editor: Editor): AskAgain => {
  if (!editor.ignoresIdleRequests) return askOnce
  let nextPrompt = Deferred.makeUnsafe<void>()
  let openPrompts = 0

  const untilSeen = Effect.fnUntraced(function* <Response>(request: Effect.Effect<Response>) {
    while (true) {
      // When a prompt ends, the editor cancels the requests that it was showing. The user has not rejected them.
      const answered = Effect.tap(request, (response) =>
        openPrompts === 0 && isCancelled(response) ? Effect.never : Effect.void,
      )
      const response = yield* Effect.raceFirst(
        Effect.asSome(answered),
        Effect.as(Deferred.await(nextPrompt), Option.none()),
      )
      if (Option.isSome(response)) return response.value
    }
  })

  return {
    untilSeen,
    duringPrompt: (handler) =>
      Effect.suspend(() => {
        const arrived = nextPrompt
        nextPrompt = Deferred.makeUnsafe()
        openPrompts++
        return Deferred.succeed(arrived, undefined).pipe(
          Effect.andThen(handler),
          Effect.ensuring(Effect.sync(() => openPrompts--)),
        )
      }),
  }
}
