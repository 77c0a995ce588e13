/** Finds out whether an idle session has work in the background that no update tells of, such as a shell. */
import { Backend, type Sessions } from "@acp-lifetime/core"
import * as Context from "effect/Context"
import * as Effect from "effect/Effect"

/** `unknown` means that the backend did not say in time. */
export type Background = "idle" | "background" | "unknown"

const askDeadline = "5 seconds"
const askInterval = "30 seconds"

/** Asks the backend until it says that there is no such work, and reports each answer. */
export const watchBackground = Effect.fnUntraced(function* (
  { services, info }: Sessions.Observed,
  report: (found: Background) => void,
): Effect.fn.Return<void> {
  const history = Context.getOrUndefined(services, Backend.BackendHistory)
  if (!history) return
  for (;;) {
    const found = yield* Effect.match(Effect.timeout(history.activity(info.id), askDeadline), {
      onSuccess: ({ background }): Background => (background ? "background" : "idle"),
      onFailure: (): Background => "unknown",
    })
    report(found)
    if (found === "idle") return
    yield* Effect.sleep(askInterval)
  }
})
