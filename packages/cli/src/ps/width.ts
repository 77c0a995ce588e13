/** Measures and shortens text in the columns of a terminal. */

/** Gives the number of columns that a text takes. */
export type Measure = (text: string) => number

/** Latin, Greek and Cyrillic letters, common punctuation and the table's corner, each of which takes one column. */
const narrow = String.raw`\u0020-\u007E\u00A1-\u00AC\u00AE-\u024F\u0370-\u0482\u2010-\u2026\u2514`
/** The common characters of Chinese, Japanese and Korean, each of which takes two. */
const wide = String.raw`\u3001\u3002\u3041-\u3096\u30A1-\u30FC\u4E00-\u9FFF\uAC00-\uD7A3\uFF01-\uFF5E`
const plain = new RegExp(`^[${narrow}${wide}]*$`)
const wideCharacters = new RegExp(`[${wide}]`, "g")

/** `string-width` takes longer to get ready than Node does to start, so it is loaded only for other characters, such as emoji. */
export async function measureFor(texts: ReadonlyArray<string>): Promise<Measure> {
  const ofAny = texts.every((text) => plain.test(text)) ? undefined : (await import("string-width")).default
  const known = new Map<string, number>()
  return (text) => {
    if (!ofAny || plain.test(text)) return text.length + (text.match(wideCharacters)?.length ?? 0)
    const width = known.get(text) ?? ofAny(text)
    known.set(text, width)
    return width
  }
}

let segmenter: Intl.Segmenter | undefined

const charactersOf = (text: string): Array<string> =>
  plain.test(text)
    ? text.split("")
    : Array.from((segmenter ??= new Intl.Segmenter()).segment(text), ({ segment }) => segment)

/** Shortens a text to `width` columns, with an ellipsis for what is left out. It keeps the start, or else the end. */
export function shorten(text: string, width: number, measure: Measure, keep: "start" | "end" = "start"): string {
  if (measure(text) <= width) return text
  const characters = keep === "start" ? charactersOf(text) : charactersOf(text).toReversed()
  const kept: Array<string> = []
  let left = width - 1
  for (const character of characters) {
    left -= measure(character)
    if (left < 0) break
    kept.push(character)
  }
  return keep === "start" ? `${kept.join("").trimEnd()}…` : `…${kept.toReversed().join("")}`
}
