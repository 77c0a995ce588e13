/**
 * Writes each long text of a cycle once. A tool's output is in several events, and each checkpoint has the text that is
 * streaming again, so a line refers to the texts of earlier lines. The body of a line has one of three forms:
 *
 * - `[count, texts, change]` keeps the first `count` texts of the table, and adds `texts`, each of which is a list of pieces.
 *   In `change`, a string that is U+0001 and a number stands for that text of the table.
 * - A string is added to the end of the table's last text, and the previous change is made again.
 * - An object is a change that refers to no text.
 */
import * as Predicate from "effect/Predicate"

/** A piece of a text: a literal, the number of an earlier text, or a part of an earlier text. */
type Piece = string | number | readonly [text: number, start: number, end: number]

interface Known {
  readonly number: number
  readonly text: string
}

const marker = "\u0001"
/** A shorter text stays in its place. A longer one is found again by this many of its first characters. */
const shortestText = 80

const referenceTo = (number: number): string => JSON.stringify(marker + number)

/** A change as it is to be stored. `json` is the change with its references. */
export interface Packed {
  readonly body: string
  readonly json: string
  /** True if the body only adds to the previous change's text. */
  readonly isGrowth: boolean
}

/** Packs a run of changes. Every body that it gives must be stored, or else the packer must be dropped. */
export class Packer {
  readonly #byStart = new Map<string, Known>()
  #longest: Known | undefined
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
    if (!hasReferences) return { body: json, json, isGrowth: false }

    const [only] = added.length === 1 ? added : []
    const [start, rest, ...others] = only?.pieces ?? []
    const isLonger = mayGrow && start === count - 1 && typeof rest === "string" && others.length === 0
    const [last, next] = [referenceTo(count - 1), referenceTo(count)]
    if (only && isLonger && !json.includes(last) && json.replaceAll(next, last) === previousJson) {
      this.#count = count
      this.#previousJson = previousJson
      this.#remember({ number: count - 1, text: only.text })
      return { body: JSON.stringify(rest), json, isGrowth: true }
    }
    return { body: `[${count},${JSON.stringify(added.map(({ pieces }) => pieces))},${json}]`, json, isGrowth: false }
  }

  #remember(known: Known): void {
    this.#byStart.set(known.text.slice(0, shortestText), known)
    if (known.text.length >= (this.#longest?.text.length ?? 0)) this.#longest = known
  }

  #startingAt(text: string, position: number): Known | undefined {
    const known = this.#byStart.get(text.slice(position, position + shortestText))
    return known && text.startsWith(known.text, position) ? known : undefined
  }

  /** Finds a text that has grown, one that is made of earlier pieces, and one that has gained or lost a frame around it. */
  #piecesOf(text: string): ReadonlyArray<Piece> {
    const pieces: Array<Piece> = []
    let position = 0
    for (let known = this.#startingAt(text, 0); known; known = this.#startingAt(text, position)) {
      pieces.push(known.number)
      position += known.text.length
    }
    if (position > 0) return position < text.length ? [...pieces, text.slice(position)] : pieces
    const longest = this.#longest
    if (!longest || longest.text.length > 2 * text.length) return [text]
    const inside = longest.text.indexOf(text)
    if (inside >= 0) return [[longest.number, inside, inside + text.length]]
    const around = text.indexOf(longest.text)
    return around < 0 ? [text] : [text.slice(0, around), longest.number, text.slice(around + longest.text.length)]
  }
}

/** Reads the bodies of one history, in order. */
export class Unpacker<A> {
  readonly #decode: (change: unknown) => A
  readonly #texts: Array<string> = []
  #previous: A | undefined

  /** `decode` checks a change before its references are replaced, and throws if it finds damage. */
  constructor(decode: (change: unknown) => A) {
    this.#decode = decode
  }

  /** It throws if the body is damaged. */
  unpack(body: string): A {
    const parsed: unknown = JSON.parse(body)
    if (typeof parsed === "string") {
      this.#texts[this.#texts.length - 1] = this.#textAt(this.#texts.length - 1) + parsed
    } else if (Array.isArray(parsed)) {
      const [count, texts, change] = parsed as [number, ReadonlyArray<ReadonlyArray<Piece>>, unknown]
      this.#texts.length = count
      for (const pieces of texts)
        this.#texts.push(pieces.reduce<string>((text, piece) => text + this.#textOf(piece), ""))
      this.#previous = this.#decode(change)
    } else {
      this.#previous = undefined
      return this.#decode(parsed)
    }
    if (this.#previous === undefined) throw new Error("The line continues no change.")
    return this.#resolve(this.#previous) as A
  }

  #textAt(number: number): string {
    const text = this.#texts[number]
    if (text === undefined) throw new Error("The line refers to a text that is missing.")
    return text
  }

  #textOf(piece: Piece): string {
    if (typeof piece === "string") return piece
    return typeof piece === "number" ? this.#textAt(piece) : this.#textAt(piece[0]).slice(piece[1], piece[2])
  }

  /** A value without references is given back as it is. */
  #resolve(value: unknown): unknown {
    if (typeof value === "string") return value.startsWith(marker) ? this.#textAt(Number(value.slice(1))) : value
    if (Array.isArray(value)) return value.map((item) => this.#resolve(item))
    if (!Predicate.isObject(value)) return value
    let resolved = value
    for (const field in value) {
      const inner = this.#resolve(value[field])
      if (inner !== value[field]) resolved = { ...resolved, [field]: inner }
    }
    return resolved
  }
}
