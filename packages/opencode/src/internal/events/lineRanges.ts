/** Line ranges in links. Editors put them in the fragment, and OpenCode reads them from the query. */

/** A file that OpenCode should attach. The model is shown `description` above its text. */
export interface Excerpt {
  readonly uri: string
  readonly description?: string
}

/** A line, perhaps with a column, as in `L20`, `20`, `L20C3` and `L20,3`. */
const place = String.raw`L?(\d+)(?:[C,]\d+)?`
const range = new RegExp(String.raw`^#${place}(?:(?:[-:]|\.\.)${place})?$`, "i")

/** A colon stands before a column only if a hyphen separates the two places, as in `L20:3-21:7`. */
const rangeWithColumns = /^#L?(\d+)(?::\d+)?-L?(\d+)(?::\d+)?$/i

/** Gives a `file:` URI the query for the lines that its fragment names, if it names any. The fragment stays. */
export const withLineQuery = (uri: string): Excerpt => {
  const url = new URL(uri)
  const fragment = url.hash.replaceAll(/%3A/gi, ":").replaceAll(/%2C/gi, ",")
  const [, first, last = first] = range.exec(fragment) ?? rangeWithColumns.exec(fragment) ?? []
  if (first === undefined) return { uri }
  // A selection that was made upwards names its last line first.
  const [start, end] = [first, last].map((line) => Math.max(1, Number(line))).toSorted((a, b) => a - b)
  url.search = `${url.search}${url.search && "&"}start=${start}&end=${end}`
  return { uri: url.href, description: start === end ? `line ${start}` : `lines ${start} to ${end}` }
}

/** The link as the editor sent it. */
export const withoutLineQuery = (uri: string): string => uri.replace(/[?&]start=\d+&end=\d+(?=#)/, "")
