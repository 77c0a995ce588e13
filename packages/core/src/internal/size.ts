/** How much memory an event or an update takes while it waits in a buffer. */

/** What an object or an array takes, apart from its strings. */
const objectBytes = 128

/** A string takes at most two bytes for each unit of its length. */
function bytesOfJson(value: unknown): number {
  if (typeof value === "string") return 2 * value.length
  if (typeof value !== "object" || value === null) return 8
  let bytes = objectBytes
  for (const member of Object.values(value)) bytes += bytesOfJson(member)
  return bytes
}

/** An upper estimate in bytes. Nearly all that is buffered is a `TextDelta`, which is measured without a walk. */
export const bytesOf = (item: { readonly _tag: string; readonly text?: string }): number =>
  item._tag === "TextDelta" ? objectBytes + bytesOfJson(item.text) : bytesOfJson(item)
