/**
 * Reads the bodies that `packing.ts` writes. A large text stays in the file, so that a session takes little memory however
 * much its tools have printed. The field that has such a text is a getter, which reads it at each use.
 */
import * as Predicate from "effect/Predicate"
import { marker, type Piece } from "./packing.ts"

/** A text is the sum of its parts. A part that is in the file is a function that reads it. */
type Text = ReadonlyArray<string | (() => string)>

/** Reads `length` bytes of a body again, from its byte `start` on. */
export type Reread = (start: number, length: number) => string

/** A literal of at least this many characters stays in the file. */
const largeText = 4096

const read = (text: Text): string =>
  text.reduce<string>((sum, part) => sum + (typeof part === "string" ? part : part()), "")

const isInMemory = (text: Text): boolean => text.every(Predicate.isString)

function joined(texts: ReadonlyArray<Text>): Text {
  const parts: Array<Text[number]> = []
  for (const part of texts.flat()) {
    const last = parts.at(-1)
    if (typeof part === "string" && typeof last === "string") parts[parts.length - 1] = last + part
    else parts.push(part)
  }
  return parts
}

/** A getter is called wherever an event is shown, so a file that has gone must not make it throw. */
const inFile = (reread: Reread, start: number, length: number) => (): string => {
  try {
    return String(JSON.parse(reread(start, length)))
  } catch {
    return "[This text can no longer be read from the store.]"
  }
}

const slice = (text: Text, start: number, end: number): Text =>
  isInMemory(text) ? [read(text).slice(start, end)] : [() => read(text).slice(start, end)]

const propertyFor = (text: Text): PropertyDescriptor =>
  isInMemory(text) ? { value: read(text) } : { get: () => read(text) }

/** Reads the bodies of one history, in order. */
export class Unpacker<A> {
  readonly #decode: (change: unknown) => A
  readonly #bytesOf: (json: string) => number
  readonly #texts: Array<Text> = []
  #previous: A | undefined

  /** `decode` checks a change before its references are replaced, and throws if it finds damage. */
  constructor(decode: (change: unknown) => A, bytesOf: (json: string) => number) {
    this.#bytesOf = bytesOf
    this.#decode = decode
  }

  /** It throws if the body is damaged. */
  unpack(body: string, reread: Reread): A {
    const parsed: unknown = JSON.parse(body)
    if (typeof parsed === "string") {
      const last = this.#texts.length - 1
      this.#texts[last] = joined([this.#textAt(last), this.#textOf(parsed, 0, this.#bytesOf(body), reread)])
    } else if (Array.isArray(parsed)) {
      const [count, texts, change] = parsed as [number, ReadonlyArray<ReadonlyArray<Piece>>, unknown]
      this.#addTexts(count, texts, reread)
      this.#previous = this.#decode(change)
    } else {
      this.#previous = undefined
      return this.#decode(parsed)
    }
    if (this.#previous === undefined) throw new Error("The line continues no change.")
    return this.#resolve(this.#previous) as A
  }

  /** A body has no white space, so each piece begins one byte after the end of the previous one, or after a `],[`. */
  #addTexts(count: number, texts: ReadonlyArray<ReadonlyArray<Piece>>, reread: Reread): void {
    this.#texts.length = count
    let start = `[${count},[[`.length
    for (const pieces of texts) {
      const parts = pieces.map((piece) => {
        const length = this.#bytesOf(JSON.stringify(piece))
        const part = this.#textOf(piece, start, length, reread)
        start += length + ",".length
        return part
      })
      this.#texts.push(joined(parts))
      start += "][".length
    }
  }

  #textAt(number: number): Text {
    const text = this.#texts[number]
    if (text === undefined) throw new Error("The line refers to a text that is missing.")
    return text
  }

  #textOf(piece: Piece, start: number, length: number, reread: Reread): Text {
    if (typeof piece === "string") return [piece.length < largeText ? piece : inFile(reread, start, length)]
    return typeof piece === "number" ? this.#textAt(piece) : slice(this.#textAt(piece[0]), piece[1], piece[2])
  }

  #referenceIn(value: unknown): Text | undefined {
    return typeof value === "string" && value.startsWith(marker) ? this.#textAt(Number(value.slice(1))) : undefined
  }

  /** A value without references is given back as it is. This reads no file, because the line may not be written yet. */
  #resolve(value: unknown): unknown {
    if (!Predicate.isObjectOrArray(value)) return value
    let copy: object | undefined
    for (const field of Object.keys(value)) {
      const member = (value as Record<string, unknown>)[field]
      const text = this.#referenceIn(member)
      const inner = text ? undefined : this.#resolve(member)
      if (!text && inner === member) continue
      copy ??= Array.isArray(value) ? [...value] : { ...value }
      Object.defineProperty(copy, field, text ? propertyFor(text) : { value: inner })
    }
    return copy ?? value
  }
}
