/** A bar for each comparison with another tool, as a share of that tool's figure. */
import type { Row } from "./targets.ts"

const [left, unit, top, step] = [330, 360, 44, 26]

export function chart(rows: ReadonlyArray<Row>): string {
  const shares = rows.map(({ result }) => result)
  const [width, height] = [Math.ceil(left + unit * Math.max(1, ...shares) + 60), top + step * rows.length + 10]
  const bars = rows.map(({ label }, index) => {
    const [share, y] = [shares[index] ?? NaN, top + step * index]
    return [
      `<text x="${left - 10}" y="${y + 14}" text-anchor="end">${label.replaceAll("`", "")}</text>`,
      `<rect x="${left}" y="${y}" width="${unit}" height="18" fill="#e3e6ea"/>`,
      `<rect x="${left}" y="${y}" width="${Math.round(unit * share)}" height="18" fill="#2f6fdb"/>`,
      `<text x="${width - 14}" y="${y + 14}" text-anchor="end">${share.toFixed(2)}</text>`,
    ].join("")
  })
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="13">`,
    `<rect width="100%" height="100%" fill="#fff"/>`,
    `<text x="14" y="24" font-weight="bold">acp-lifetime (blue) as a share of opencode acp, or of the tool that is named (grey). Less is better.</text>`,
    ...bars,
    "</svg>\n",
  ].join("\n")
}
