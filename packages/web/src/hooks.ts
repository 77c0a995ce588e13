/** Joins the client's Promises and async iterables to components. */
import { messageOf } from "@acp-lifetime/shared/messageOf"
import { ClientError } from "acp-lifetime/client"
import { useEffect, useLayoutEffect, useState } from "preact/hooks"

export interface Watched<A> {
  /** The latest value. It stays while the watch starts anew. */
  readonly value: A | undefined
  readonly error: string | undefined
  readonly retry: () => void
}

/** Follows `watch` until the component goes, and starts it anew when one of `inputs` changes. */
export function useWatch<A>(
  watch: (signal: AbortSignal) => AsyncIterable<A>,
  inputs: ReadonlyArray<unknown>,
): Watched<A> {
  const [value, setValue] = useState<A>()
  const [error, setError] = useState<string>()
  const [attempt, setAttempt] = useState(0)
  const retry = (): void => setAttempt((count) => count + 1)
  // A plain effect would wait for the next paint before it asks the host.
  useLayoutEffect(() => {
    const ending = new AbortController()
    const follow = async (): Promise<void> => {
      for await (const next of watch(ending.signal)) if (!ending.signal.aborted) setValue(next)
    }
    setError(undefined)
    follow().catch((cause: unknown) => {
      if (ending.signal.aborted) return
      // The host has restarted under a call that only reads, which is safe to repeat once.
      if (attempt === 0 && cause instanceof ClientError && cause.reason === "uncertain") retry()
      else setError(messageOf(cause))
    })
    return () => ending.abort()
  }, [...inputs, attempt])
  return { value, error, retry }
}

export interface Action {
  readonly isBusy: boolean
  readonly error: string | undefined
  /** Does nothing while earlier work is under way, so a double tap acts once. */
  readonly run: (work: () => Promise<unknown>) => void
}

export function useAction(): Action {
  const [state, setState] = useState<Omit<Action, "run">>({ isBusy: false, error: undefined })
  const run: Action["run"] = (work) => {
    if (state.isBusy) return
    setState({ isBusy: true, error: undefined })
    work().then(
      () => setState({ isBusy: false, error: undefined }),
      (cause: unknown) => setState({ isBusy: false, error: messageOf(cause) }),
    )
  }
  return { ...state, run }
}

/** The time, for a component that shows ages and so must be redrawn now and then. */
export function useNow(): number {
  const [, setTick] = useState(0)
  useEffect(() => {
    const timer = setInterval(() => setTick(Date.now()), 5000)
    return () => clearInterval(timer)
  }, [])
  return Date.now()
}
