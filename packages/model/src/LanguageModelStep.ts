/**
 * The step of `InProcessBackend` for any `effect/ai` language model, with the tools of a `Toolkit`.
 *
 * Tools run one after another, once the reply is complete. The model is told of a failure, bad arguments or an unknown tool, and
 * carries on. A model call is tried again only while the user has seen none of its reply. A spent quota, or a rate limit of more
 * than a minute, fails at once as `usage-limit`. Nothing compacts the history or limits the steps of a cycle: wrap the step for that.
 *
 * @example
 * ```ts
 * import { InProcessBackend, LanguageModelStep } from "acp-lifetime"
 *
 * // Needs a `LanguageModel`, from any provider package.
 * const backend = InProcessBackend.layer({ step: LanguageModelStep.make({ system: "Be brief." }) })
 * ```
 */
import { Backoff, doubling } from "@acp-lifetime/shared/backoff"
import * as AiError from "effect/ai/AiError"
import * as LanguageModel from "effect/ai/LanguageModel"
import * as Prompt from "effect/ai/Prompt"
import type * as Response from "effect/ai/Response"
import * as Tool from "effect/ai/Tool"
import * as Toolkit from "effect/ai/Toolkit"
import * as Clock from "effect/Clock"
import * as Context from "effect/Context"
import * as Duration from "effect/Duration"
import * as Effect from "effect/Effect"
import * as Option from "effect/Option"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import type { SessionInfo } from "@acp-lifetime/core/Backend"
import { type Asker, type Step, type StepContext, StepFailed, type ToolContext } from "./InProcessBackend.ts"
import { memoOf, promptOf } from "./internal/inProcess/prompt.ts"
import type { Failure, Usage } from "@acp-lifetime/core/SessionEvent"
import * as WallClock from "@acp-lifetime/core/WallClock"

/** For a tool's handler: its session, and ways to ask the user. List it in the tool's `dependencies`. */
export class CurrentCall extends Context.Service<CurrentCall, ToolContext & { readonly session: SessionInfo }>()(
  "acp-lifetime/LanguageModelStep/CurrentCall",
) {}

/** How the model is prompted, and which tools it has. */
export interface Options<Tools extends Record<string, Tool.Any>> {
  readonly system?: string | ((session: SessionInfo) => string) | undefined
  /**
   * A tool with `needsApproval` runs only once the user has allowed it. In a session with a level of `allow`, the same goes
   * for every tool that is not annotated as `Tool.Readonly`. The tool's name is the action that the level judges.
   */
  readonly toolkit?: Toolkit.Toolkit<Tools> | undefined
  /**
   * The resources that a call's permission request names. The level `edit` allows a tool of that name only if these are the
   * paths of files in the session's directory.
   */
  readonly resources?:
    | ((call: { readonly name: string; readonly params: unknown }) => ReadonlyArray<string>)
    | undefined
  /** How often to try again after a failure that may pass, such as a rate limit. The default is 3. */
  readonly retries?: number | undefined
}

/** The services that the step needs: a language model, and those of its tools. */
export type Services<Tools extends Record<string, Tool.Any>> =
  | LanguageModel.LanguageModel
  | Tool.HandlersFor<Tools>
  | Exclude<Tool.HandlerServices<Tools[keyof Tools]>, CurrentCall>

/** The model chooses tools by name, so their types are of no use from here on. `Services` has what they need. */
type Handlers = Toolkit.WithHandler<Record<string, Tool.Dynamic<string, Untyped>>>
type Untyped = {
  readonly parameters: typeof Schema.Unknown
  readonly success: typeof Schema.Unknown
  readonly failure: typeof Schema.Unknown
  readonly failureMode: "error"
}
type Call = Response.ToolCallPart<string, unknown>
type ResourcesOf = Options<{}>["resources"]

const codes: Partial<Record<AiError.AiErrorReason["_tag"], string>> = {
  AuthenticationError: "auth",
  ContentPolicyError: "content-filter",
  QuotaExhaustedError: "usage-limit",
  RateLimitError: "usage-limit",
}

const unfinished: Partial<Record<Response.FinishReason, Failure>> = {
  length: { code: "output-limit", message: "The model reached its output limit." },
  "content-filter": { code: "content-filter", message: "The provider's content filter stopped the reply." },
  error: { code: "provider", message: "The provider failed in the middle of the reply." },
}

const cutShort: Failure = {
  code: "provider",
  message: "The provider's reply ended before it was complete. Try again, and check the provider's URL if it goes on.",
}

/** A provider package may drop what it cannot read, such as an error inside the stream, and then report a normal end. */
const isBlank = (parts: ReadonlyArray<Response.AnyPart>): boolean =>
  parts.every((part) => (part.type === "finish" ? !part.usage.inputTokens.total : part.type === "response-metadata"))

function resetOf(reason: AiError.AiErrorReason, now: number): number | undefined {
  if (reason._tag === "QuotaExhaustedError") return reason.resetAt?.epochMilliseconds
  return reason._tag === "RateLimitError" && reason.retryAfter ? now + Duration.toMillis(reason.retryAfter) : undefined
}

function failureOf({ reason }: AiError.AiError, now: number): Pick<Failure, "code" | "message" | "resetsAt"> {
  const resetsAt = resetOf(reason, now)
  return {
    code: codes[reason._tag] ?? "provider",
    message: reason.message,
    ...(resetsAt !== undefined && { resetsAt }),
  }
}

/** A step waits no longer than this for a rate limit. A longer wait is the session's pause, which outlasts a restart. */
const longestRateLimitWait = 60_000

const usageOf = ({ inputTokens, outputTokens }: Response.Usage): Usage => {
  const { cacheRead = 0, cacheWrite = 0 } = inputTokens
  const { reasoning = 0 } = outputTokens
  return {
    input: inputTokens.uncached ?? Math.max(0, (inputTokens.total ?? 0) - cacheRead - cacheWrite),
    output: outputTokens.text ?? Math.max(0, (outputTokens.total ?? 0) - reasoning),
    reasoning,
    cacheRead,
    cacheWrite,
  }
}

/** Streams one reply. It is tried again only while the user has seen none of it. */
const generate = Effect.fnUntraced(function* (
  step: StepContext,
  prompt: Prompt.Prompt,
  toolkit: Handlers,
  retries: number,
) {
  const backoff = new Backoff(doubling("2 seconds", "30 seconds"))
  for (let attempt = 1; ; attempt++) {
    const parts: Array<Response.AnyPart> = []
    let shown = false
    const error = yield* LanguageModel.streamText({
      prompt,
      toolkit,
      disableToolCallResolution: true,
      toolCallValidation: "deferred",
    }).pipe(
      Stream.runForEach((part) => {
        parts.push(part)
        if (part.type !== "text-delta" && part.type !== "reasoning-delta") return Effect.void
        shown ||= part.delta !== ""
        return part.type === "text-delta" ? step.text(part.delta) : step.thought(part.delta)
      }),
      Effect.as(undefined),
      Effect.catchIf(AiError.isAiError, Effect.succeed),
    )
    if (!error) return parts
    const now = yield* Clock.currentTimeMillis
    const failure = failureOf(error, now)
    const isFarOff = (failure.resetsAt ?? now) - now > longestRateLimitWait
    if (shown || !error.isRetryable || isFarOff || attempt > retries) return yield* new StepFailed(failure)
    const usualPause = yield* backoff.nextMillis
    const delay = Duration.toMillis(error.retryAfter ?? usualPause)
    const at = now + delay
    yield* step.report({ _tag: "RetryScheduled", attempt: attempt + 1, at, failure })
    yield* WallClock.sleep(delay)
  }
})

const needsApproval = Effect.fnUntraced(function* (tool: Handlers["tools"][string], call: Call, prompt: Prompt.Prompt) {
  if (typeof tool.needsApproval !== "function") return tool.needsApproval === true
  const params = yield* Schema.decodeUnknownEffect(tool.parametersSchema)(call.params)
  const needed = tool.needsApproval(params, { toolCallId: call.id, messages: prompt.content })
  return Effect.isEffect(needed) ? yield* needed : needed
})

const approve = Effect.fnUntraced(function* (
  asker: Asker,
  { allow }: SessionInfo,
  toolkit: Handlers,
  call: Call,
  prompt: Prompt.Prompt,
  resourcesOf: ResourcesOf,
) {
  const tool = Object.hasOwn(toolkit.tools, call.name) ? toolkit.tools[call.name] : undefined
  if (!tool) return
  const isBeyondLevel = allow !== undefined && !Context.get(tool.annotations, Tool.Readonly)
  if (isBeyondLevel || (yield* needsApproval(tool, call, prompt)))
    yield* asker.permission({ action: call.name, resources: resourcesOf?.(call) ?? [] })
})

const runTool = (step: StepContext, toolkit: Handlers, call: Call, prompt: Prompt.Prompt, resourcesOf: ResourcesOf) =>
  step.tool(
    { name: call.name, callId: call.id, input: Predicate.isObject(call.params) ? call.params : {} },
    Effect.fnUntraced(
      function* (context) {
        yield* approve(context, step.session, toolkit, call, prompt, resourcesOf)
        const last = yield* Stream.unwrap(toolkit.handle(call.name, call.params as Schema.Json, call.id)).pipe(
          Stream.tap((output) =>
            output.preliminary ? context.progress({ output: output.encodedResult }) : Effect.void,
          ),
          Stream.runLast,
        )
        const { encodedResult, isFailure } = Option.getOrThrow(last)
        const text = Predicate.isString(encodedResult) ? encodedResult : (JSON.stringify(encodedResult) ?? "")
        return isFailure ? { content: [], error: text } : text
      },
      (run, context) => Effect.provideService(run, CurrentCall, { ...context, session: step.session }),
    ),
  )

/** Tools run one after another, once the reply is complete. The model is told of a tool's failure, and carries on. */
export const make = <Tools extends Record<string, Tool.Any> = {}>(
  options: Options<Tools> = {},
): Step<Services<Tools>> => {
  const { system, retries = 3 } = options
  const handlers: Effect.Effect<unknown, never, Services<Tools>> = options.toolkit ?? Toolkit.empty
  return Effect.fnUntraced(function* (step: StepContext) {
    const toolkit = (yield* handlers) as Handlers
    const prompt = promptOf(Predicate.isFunction(system) ? system(step.session) : system, step.history)
    const parts = yield* generate(step, prompt, toolkit, retries)
    const finish = parts.findLast((part) => part.type === "finish")
    if (finish) yield* step.usage(usageOf(finish.usage))
    const error = parts.find((part) => part.type === "error")
    if (error) return yield* Effect.fail(error.error)
    if (!finish) return yield* new StepFailed(cutShort)
    const failure = unfinished[finish.reason] ?? (isBlank(parts) ? cutShort : undefined)
    if (failure) return yield* new StepFailed(failure)

    const calls = parts.flatMap((part) => (part.type === "tool-call" && !part.providerExecuted ? [part] : []))
    for (const call of calls) yield* runTool(step, toolkit, call, prompt, options.resources)
    // The memo is made here because every tool call now has a result. A result keeps its call's id only if no two calls
    // share an id.
    const memo = memoOf(Prompt.fromResponseParts(parts))
    if (Option.isSome(memo) && new Set(calls.map((call) => call.id)).size === calls.length) yield* step.memo(memo.value)
    return calls.length > 0 || finish.reason === "pause" ? "continue" : undefined
  })
}
