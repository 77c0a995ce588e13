/** One tool call of the agent, put together from the updates that describe it. */
import { Content, SessionEvent } from "@acp-lifetime/core"
import { at, type Fields, listOf, numberAt, stringAt } from "@acp-lifetime/shared/json"
import * as Schema from "effect/Schema"

const isKind = Schema.is(SessionEvent.ToolSummary.fields.kind)

const diffsOf = ({ content }: Fields): ReadonlyArray<SessionEvent.FileDiff> =>
  listOf(content).flatMap((item) => {
    const [path, newText] = [stringAt(item, "path"), stringAt(item, "newText")]
    const isDiff = item.type === "diff" && path !== undefined && newText !== undefined
    return isDiff ? [{ path, oldText: stringAt(item, "oldText") ?? null, newText }] : []
  })

/** ACP v1 has no field for an exit code. These are the places where Codex and OpenCode put it. */
const exitCodeOf = (update: Fields): number | undefined =>
  numberAt(update, "_meta", "terminal_exit", "exit_code") ??
  numberAt(update, "rawOutput", "exit_code") ??
  numberAt(update, "rawOutput", "metadata", "exit")

/** A field of an update replaces the earlier value, while what a command prints is added to the earlier output. */
export class ToolCall {
  #fields: Fields = {}
  #diffs: ReadonlyArray<SessionEvent.FileDiff> = []
  #printed = ""
  #exitCode: number | undefined
  /** The directory in which a command runs. */
  #directory: string | undefined

  add(update: Fields): void {
    const meta = update._meta
    const diffs = diffsOf(update)
    // In ACP, `null` leaves a field as it is.
    const given = Object.entries(update).filter(([, value]) => value !== null)
    this.#fields = { ...this.#fields, ...Object.fromEntries(given) }
    if (diffs.length > 0) this.#diffs = diffs
    this.#printed += stringAt(at(meta, "terminal_output_delta") ?? at(meta, "terminal_output"), "data") ?? ""
    this.#exitCode = exitCodeOf(update) ?? this.#exitCode
    this.#directory ??= stringAt(meta, "terminal_info", "cwd")
  }

  /** What the model gave the tool. An agent that does not say so is known by the call's title. */
  get input(): unknown {
    return this.#fields.rawInput ?? { title: this.#fields.title }
  }

  /** The texts of the result. */
  get content(): ReadonlyArray<Content.Content> {
    return listOf(this.#fields.content).flatMap((item) => Content.from(stringAt(item, "content", "text") ?? []))
  }

  /** What the call does. It has no diffs and no output, because those are large and each event of a call is stored. */
  get heading(): SessionEvent.ToolSummary {
    const fields = this.#fields
    const kind = isKind(fields.kind) ? fields.kind : "other"
    const named = listOf(fields.locations).flatMap((location) => stringAt(location, "path") ?? [])
    const paths = named.length > 0 ? named : [this.#directory ?? [], this.#diffs.map(({ path }) => path)].flat(2)
    const title = stringAt(fields, "title") || stringAt(fields, "name") || "tool"
    return { kind, title, locations: [...new Set(paths)], diffs: [], output: "" }
  }

  /** The call with the changes that it would make. */
  get proposal(): SessionEvent.ToolSummary {
    return { ...this.heading, diffs: this.#diffs }
  }

  /** The call as it has ended. A call that failed has changed no file. */
  result({ hasFailed }: { readonly hasFailed: boolean }): SessionEvent.ToolSummary {
    const exitCode = this.#exitCode
    return {
      ...(hasFailed ? this.heading : this.proposal),
      output: this.#printed,
      ...(exitCode !== undefined && { exitCode }),
    }
  }
}
