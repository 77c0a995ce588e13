/** Measures and shortens text in the columns of a terminal. */

/** Gives the number of columns that a text takes. */
export type Measure = (text: string) => number

/** Latin, Greek and Cyrillic letters, common punctuation, arrows and the table's corner, each of which takes one column. */
const narrow = /^[\u0020-\u007E\u00A1-\u00AC\u00AE-\u024F\u0370-\u0482\u2010-\u2026\u20AC\u2190-\u21FF\u2514]*$/
/** The common characters of Chinese, Japanese and Korean. */
const eastAsian = String.raw`[\u3001\u3002\u3041-\u3096\u30A1-\u30FC\u4E00-\u9FFF\uAC00-\uD7A3\uFF01-\uFF5E]`
/** One picture, with its skin tone or with the mark that asks for colour. An emoji may join several. */
const picture = String.raw`(?!\p{Emoji_Component})(?:\p{Emoji_Modifier_Base}\p{Emoji_Modifier}|\p{Emoji}\uFE0F|\p{Emoji_Presentation})`
/** Each of these takes two columns. */
const wide = String.raw`${eastAsian}|\p{Regional_Indicator}{2}|${picture}(?:\u200D${picture})*`

let wideCharacters: RegExp | undefined

/** Puts two spaces for each wide character. Gives `undefined` if the text has a character that is not named above. */
function asNarrow(text: string): string | undefined {
  if (narrow.test(text)) return text
  const spaced = text.replace((wideCharacters ??= new RegExp(wide, "gu")), "  ")
  return narrow.test(spaced) ? spaced : undefined
}

/** `string-width` takes longer to get ready than Node does to start, so it is loaded only for other scripts and symbols. */
export async function measureFor(texts: ReadonlyArray<string>): Promise<Measure> {
  const isPlain = texts.every((text) => asNarrow(text) !== undefined)
  const ofAny = isPlain ? undefined : (await import("string-width")).default
  const known = new Map<string, number>()
  return (text) => {
    const width = known.get(text) ?? asNarrow(text)?.length ?? ofAny?.(text) ?? text.length
    known.set(text, width)
    return width
  }
}

let segmenter: Intl.Segmenter | undefined

function charactersOf(text: string): Array<string> {
  if (narrow.test(text)) return text.split("")
  if (asNarrow(text) !== undefined) return text.match(new RegExp(`${wide}|.`, "gu")) ?? []
  return Array.from((segmenter ??= new Intl.Segmenter()).segment(text), ({ segment }) => segment)
}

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
