/**
 * Writes each long text of a cycle once. A tool's output is in several events, and each checkpoint has the text that is
 * streaming again, so a line refers to the texts of earlier lines. The body of a line has one of three forms:
 *
 * - `[count, texts, change]` keeps the first `count` texts of the table, and adds `texts`, each of which is a list of pieces.
 *   In `change`, a string that is U+0001 and a number stands for that text of the table.
 * - A string is added to the end of the table's last text, and the previous change is made again.
 * - An object is a change that refers to no text.
 */

/** A piece of a text: a literal, the number of an earlier text, or a part of an earlier text. */
export type Piece = string | number | readonly [text: number, start: number, end: number]

interface Known {
  readonly number: number
  readonly text: string
}

/** The first character of a reference. */
export const marker = "\u0001"
/** A shorter text stays in its place. A longer one is found again by this many of its first characters. */
const shortestText = 80
/** In a text of this length, a known text is also looked for after a gap, such as the fence of a code block. */
const longText = 1000
const longestGap = 100
/** A packer forgets its oldest texts once it has this many characters. */
const charactersRemembered = 8_000_000

const referenceTo = (number: number): string => JSON.stringify(marker + number)

/** A change as it is to be stored. */
export interface Packed {
  readonly body: string
  /** True if the body only adds to the previous change's text. */
  readonly isGrowth: boolean
}

/** Packs a run of changes. Every body that it gives must be stored, or else the packer must be dropped. */
export class Packer {
  readonly #byStart = new Map<string, Known>()
  #longest: Known | undefined
  #characters = 0
  #count = 0
  #previousJson: string | undefined

  /** It throws if JSON cannot hold the change. */
  pack(change: unknown, { mayGrow }: { readonly mayGrow: boolean }): Packed {
    const count = this.#count
    const added: Array<{ readonly text: string; readonly pieces: ReadonlyArray<Piece> }> = []
    let hasReferences = false
    const json = JSON.stringify(change, (_, value: unknown) => {
      if (typeof value !== "string" || (value.length < shortestText && !value.startsWith(marker))) return value
      hasReferences = true
      const known = this.#startingAt(value, 0)
      if (known?.text.length === value.length) return marker + known.number
      added.push({ text: value, pieces: this.#piecesOf(value) })
      this.#remember({ number: this.#count++, text: value })
      return marker + (this.#count - 1)
    })
    const previousJson = this.#previousJson
    this.#previousJson = json
    if (!hasReferences) return { body: json, isGrowth: false }

    const [only] = added.length === 1 ? added : []
    const [start, rest, ...others] = only?.pieces ?? []
    const isLonger = mayGrow && start === count - 1 && typeof rest === "string" && others.length === 0
    const [last, next] = [referenceTo(count - 1), referenceTo(count)]
    if (only && isLonger && !json.includes(last) && json.replaceAll(next, last) === previousJson) {
      this.#count = count
      this.#previousJson = previousJson
      this.#remember({ number: count - 1, text: only.text })
      return { body: JSON.stringify(rest), isGrowth: true }
    }
    return { body: `[${count},${JSON.stringify(added.map(({ pieces }) => pieces))},${json}]`, isGrowth: false }
  }

  #remember(known: Known): void {
    const start = known.text.slice(0, shortestText)
    this.#forget(start)
    for (const oldest of this.#byStart.keys()) {
      if (this.#characters <= charactersRemembered) break
      this.#forget(oldest)
    }
    this.#byStart.set(start, known)
    this.#characters += known.text.length
    if (known.text.length >= (this.#longest?.text.length ?? 0)) this.#longest = known
  }

  #forget(start: string): void {
    const known = this.#byStart.get(start)
    this.#byStart.delete(start)
    this.#characters -= known?.text.length ?? 0
    if (known === this.#longest) this.#longest = undefined
  }

  #startingAt(text: string, position: number): Known | undefined {
    const known = this.#byStart.get(text.slice(position, position + shortestText))
    return known && text.startsWith(known.text, position) ? known : undefined
  }

  /** The first known text that begins at `position`, or in a long text soon after it. */
  #nextIn(text: string, position: number): { readonly known: Known; readonly start: number } | undefined {
    const last = text.length - position < longText ? position : position + longestGap
    for (let start = position; start <= last; start++) {
      const known = this.#startingAt(text, start)
      if (known) return { known, start }
    }
    return undefined
  }

  /** Finds a text that has grown, one that is made of earlier pieces, and one that has gained or lost a frame around it. */
  #piecesOf(text: string): ReadonlyArray<Piece> {
    const pieces: Array<Piece> = []
    let position = 0
    for (let next = this.#nextIn(text, 0); next; next = this.#nextIn(text, position)) {
      if (next.start > position) pieces.push(text.slice(position, next.start))
      pieces.push(next.known.number)
      position = next.start + next.known.text.length
    }
    const longest = this.#longest
    const mayBeInside = longest && text.length - position > longest.text.length / 2
    const inside = mayBeInside ? longest.text.indexOf(text) : -1
    if (longest && inside >= 0) return [[longest.number, inside, inside + text.length]]
    return position < text.length ? [...pieces, text.slice(position)] : pieces
  }
}
