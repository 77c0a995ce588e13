/** What a permission request would give to its tool, for a user who must judge it. */
import { at, type Fields, fieldsOf, listOf, stringAt } from "./json.ts"

interface Asked {
  readonly view?:
    | {
        readonly kind: string
        readonly diffs: ReadonlyArray<{
          readonly path: string
          readonly oldText: string | null
          readonly newText: string
        }>
      }
    | undefined
  /** The request as a wrapped agent has made it. */
  readonly native?: unknown
}

/** The named values that the request's diffs do not show. `callInput` is the input of the call that asks. */
export function inputBeyondDiffs({ view, native }: Asked, callInput: Fields = {}): Array<readonly [string, unknown]> {
  const diffs = view?.diffs ?? []
  const relayed = at(native, "toolCall")
  // A backend's own preview is the whole change. A wrapped agent's diff may be one of many places that it replaces.
  if (diffs.length > 0 && view?.kind !== "execute" && relayed === undefined) return []
  // A wrapped agent may give the input with its request alone, and need not give an object.
  const raw = at(relayed, "rawInput") ?? {}
  const input = { ...callInput, ...(raw === fieldsOf(raw) ? fieldsOf(raw) : { input: raw }) }
  const details = listOf(at(relayed, "content"))
    .flatMap((item) => stringAt(item, "content", "text") ?? [])
    .filter((text) => !Object.values(input).includes(text))
    .map((text) => ["details", text] as const)
  const drawn = diffs.flatMap(({ path, oldText, newText }): Array<unknown> => [path, oldText, newText])
  return [...Object.entries(input), ...details].filter(([, value]) => !drawn.includes(value))
}
