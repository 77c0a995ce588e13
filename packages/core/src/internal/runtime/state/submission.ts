/** A prompt or a command that the runtime has accepted, and that has no result yet. */
import type * as Tracer from "effect/Tracer"
import type { Request, Result } from "../../../Turn.ts"

/**
 * How a turn comes to run. `Resumed` is a host's command that an earlier runtime had started. `Followed` is a command
 * whose executor was already running inside the backend, so the runtime only waits for it.
 */
export type Source =
  | { readonly _tag: "Submitted"; readonly parentSpan: Tracer.AnySpan | undefined }
  | { readonly _tag: "Resumed"; readonly inHistory: boolean }
  | { readonly _tag: "Followed"; readonly begunBy: "this host" | "another host" }

/** It lasts from `submit` until the turn ends or is dropped from the queue. */
export interface Submission {
  readonly turnId: string
  /** An edit of the queue replaces this. */
  request: Request
  readonly source: Source
  /** One callback for each `submit` of this turn. `hasUpdates` is false for a turn that never started. */
  readonly waiters: Array<(result: Result, hasUpdates: boolean) => void>
}
