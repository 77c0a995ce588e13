/** Measures and shortens text in the columns of a terminal. */

/** Gives the number of columns that a text takes. */
export type Measure = (text: string) => number

/** Latin letters, common punctuation and the table's corner, each of which takes one column. */
const narrow = /^[\u0020-\u007E\u00A1-\u00AC\u00AE-\u024F\u2010-\u2026└]*$/

/** The tables of `string-width` take about as long to load as Node itself, so they are loaded only if a text needs them. */
export async function measureFor(texts: ReadonlyArray<string>): Promise<Measure> {
  const wide = texts.every((text) => narrow.test(text)) ? undefined : (await import("string-width")).default
  return (text) => (wide && !narrow.test(text) ? wide(text) : text.length)
}

let segmenter: Intl.Segmenter | undefined

const charactersOf = (text: string): Array<string> =>
  narrow.test(text)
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
