/** Stores a record's lists as their differences from its previous write, so that adding to a long list writes one item. */
import type { WriteOptions } from "@acp-lifetime/core/SessionFiles"
import * as Predicate from "effect/Predicate"

/** A record as JSON texts. If it is an object, `lists` has the items of each field that is a list, and `rest` has null there. */
export interface Parts {
  readonly rest: string
  readonly lists: ReadonlyMap<string, ReadonlyArray<string>>
  /** About how many bytes the whole record takes. */
  readonly size: number
}

/** Leaves out the first `drop` items of the previous list, keeps the next `keep`, and adds the others after them. */
type Difference = readonly [drop: number, keep: number, ...added: ReadonlyArray<unknown>]

const textOf = (item: unknown): string => JSON.stringify(item) ?? "null"

const finalTexts = new WeakMap<object, string>()

function textOfFinal(item: unknown): string {
  if (!Predicate.isObject(item)) return textOf(item)
  const known = finalTexts.get(item)
  if (known !== undefined) return known
  const text = textOf(item)
  finalTexts.set(item, text)
  return text
}

function partsFrom(rest: string, lists: Parts["lists"]): Parts {
  let size = rest.length
  for (const items of lists.values()) for (const item of items) size += item.length + 1
  return { rest, lists, size }
}

/** Takes a record apart. It throws if JSON cannot hold the record. */
export function partsOf(record: unknown, { itemsAreFinal }: WriteOptions): Parts {
  const lists = new Map<string, ReadonlyArray<string>>()
  if (!Predicate.isObject(record) || "toJSON" in record) return partsFrom(JSON.stringify(record), lists)
  const fields = Object.entries(record).map(([field, value]): [string, unknown] => {
    if (!Array.isArray(value)) return [field, value]
    lists.set(field, Array.from(value, itemsAreFinal ? textOfFinal : textOf))
    return [field, null]
  })
  return partsFrom(JSON.stringify(Object.fromEntries(fields)), lists)
}

/** Puts a record together again. */
export function recordOf({ rest, lists }: Parts): unknown {
  if (lists.size === 0) return JSON.parse(rest)
  const parsed = Array.from(lists, ([field, items]) => [field, JSON.parse(`[${items.join()}]`)])
  return { ...JSON.parse(rest), ...Object.fromEntries(parsed) }
}

function differenceOf(before: ReadonlyArray<string>, after: ReadonlyArray<string>): string {
  const drop = Math.max(0, before.indexOf(after[0] ?? ""))
  let keep = 0
  while (keep < after.length && before[drop + keep] === after[keep]) keep++
  return `[${[drop, keep, ...after.slice(keep)].join()}]`
}

/** The record as two JSON values with a comma between them: its other fields, and the `Difference` of each list. */
export function encode(before: Parts | undefined, after: Parts): string {
  const lists = Array.from(
    after.lists,
    ([field, items]) => `${JSON.stringify(field)}:${differenceOf(before?.lists.get(field) ?? [], items)}`,
  )
  return `${after.rest},{${lists.join()}}`
}

/** Reads the two values that `encode` gives. It throws if they do not fit the previous write. */
export function decode(before: Parts | undefined, rest: unknown, lists: Readonly<Record<string, Difference>>): Parts {
  const applied = Object.entries(lists).map(([field, [drop, keep, ...added]]): [string, ReadonlyArray<string>] => {
    const kept = before?.lists.get(field)?.slice(drop, drop + keep) ?? []
    if (kept.length !== keep) throw new Error("A list lacks the items that it is said to keep.")
    return [field, kept.concat(added.map(textOf))]
  })
  return partsFrom(JSON.stringify(rest), new Map(applied))
}
