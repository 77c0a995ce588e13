/** Reads the parts of a Markdown page that the checks of the docs look at. */
import MarkdownIt from "markdown-it"

export interface Page {
  /** The path from the root, with forward slashes. */
  readonly path: string
  /** The anchor of each heading, as GitHub makes it. */
  readonly anchors: ReadonlySet<string>
  /** The target of each link and image. */
  readonly links: ReadonlyArray<string>
  /** The text of each piece of inline code. */
  readonly spans: ReadonlyArray<string>
  /** Each line that a shell fence tells the reader to type. */
  readonly shellLines: ReadonlyArray<string>
}

const markdown = new MarkdownIt({ html: true })

function typedLines(language: string, code: string): Array<string> {
  const lines = code.replaceAll("\\\n", " ").split("\n")
  if (language === "sh" || language === "bash") return lines
  return language === "console" ? lines.flatMap((line) => /^\w*\$ (.*)/.exec(line)?.[1] ?? []) : []
}

export function parsePage(path: string, text: string): Page {
  const blocks = markdown.parse(text, {})
  const inline = blocks.flatMap(({ children }) => children ?? [])
  const anchors = new Set<string>()
  for (const [index, { type }] of blocks.entries()) {
    if (type !== "heading_open") continue
    const title = (blocks[index + 1]?.children ?? []).map(({ content }) => content).join("")
    const first = title
      .toLowerCase()
      .replace(/[^\p{L}\p{N}_ -]/gu, "")
      .replaceAll(" ", "-")
    let anchor = first
    for (let repeat = 1; anchors.has(anchor); repeat++) anchor = `${first}-${repeat}`
    anchors.add(anchor)
  }
  return {
    path,
    anchors,
    links: inline.flatMap((token) => token.attrGet("href") ?? token.attrGet("src") ?? []).map(String),
    spans: inline.filter(({ type }) => type === "code_inline").map(({ content }) => content),
    shellLines: blocks.flatMap(({ type, info, content }) => (type === "fence" ? typedLines(info.trim(), content) : [])),
  }
}
