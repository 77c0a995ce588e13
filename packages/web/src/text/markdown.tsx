/**
 * A model's Markdown. markdown-it only parses it, with raw HTML off. The elements are made here from a short list, so no
 * string ever becomes markup, and none of them fetches anything.
 */
import MarkdownIt, { type Env, type Token } from "markdown-it"
import { type ComponentChild, type ComponentChildren, Fragment, h, type VNode } from "preact"
import { memo } from "preact/compat"

const parser = new MarkdownIt({ html: false, linkify: true })
// Otherwise a file name such as README.md would be taken for an address.
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false })

const plainTags = new Set("p blockquote ul li strong em s thead tbody tr".split(" "))

/** Only http and https are linked. The real host is named unless the text is the address itself. */
function link(href: unknown, children: ComponentChildren, isAddress: boolean): ComponentChild {
  const url = typeof href === "string" && /^https?:\/\//i.test(href) && URL.canParse(href) ? new URL(href) : undefined
  if (!url) return children
  return (
    <a href={url.href} target="_blank" rel="noopener noreferrer">
      {children}
      {!isAddress && <small> ({url.host})</small>}
    </a>
  )
}

function container(token: Token, children: Array<ComponentChild>): ComponentChild {
  const { tag } = token
  if (token.hidden) return <>{children}</>
  if (tag === "a") return link(token.attrGet("href"), children, token.info === "auto")
  if (tag === "ol") return <ol start={Number(token.attrGet("start") ?? 1)}>{children}</ol>
  // All headings are on one level for a screen reader, since a model keeps no order among them.
  if (/^h\d$/.test(tag)) return <h2 class={tag}>{children}</h2>
  if (tag === "th" || tag === "td")
    return h(tag, { class: String(token.attrGet("style") ?? "").split(":")[1] }, children)
  if (tag === "table") return <table tabIndex={0}>{children}</table>
  return plainTags.has(tag) ? h(tag, null, children) : <>{children}</>
}

function leaf(token: Token): ComponentChild {
  switch (token.type) {
    case "inline":
      return <>{toNodes(token.children ?? [])}</>
    case "code_inline":
      return <code>{token.content}</code>
    case "fence":
    case "code_block":
      return <pre>{token.content}</pre>
    case "image":
      return link(token.attrGet("src"), token.content ? `Image: ${token.content}` : "Image", false)
    case "softbreak":
    case "hardbreak":
      return <br />
    case "hr":
      return <hr />
    default:
      return token.content
  }
}

function toNodes(tokens: ReadonlyArray<Token>): Array<ComponentChild> {
  const open: Array<{ readonly token: Token; readonly siblings: Array<ComponentChild> }> = []
  let nodes: Array<ComponentChild> = []
  for (const token of tokens) {
    const parent = token.nesting < 0 ? open.pop() : undefined
    if (parent) {
      parent.siblings.push(container(parent.token, nodes))
      nodes = parent.siblings
    } else if (token.nesting > 0) {
      open.push({ token, siblings: nodes })
      nodes = []
    } else nodes.push(leaf(token))
  }
  return nodes
}

interface BlockProps {
  readonly tokens: ReadonlyArray<Token>
  /** All that the tokens were made from. While a message streams, it changes for the last block only. */
  readonly source: string
}

const Block = memo(
  ({ tokens }: BlockProps): VNode => h(Fragment, null, toNodes(tokens)),
  (before, after) => before.source === after.source,
)

export const Markdown = memo(({ text }: { readonly text: string }): VNode => {
  const env: Env = {}
  const tokens = parser.parse(text, env)
  const [lines, references] = [text.split(/\r\n?|\n/), JSON.stringify(env.references)]
  const starts = tokens.flatMap(({ level, nesting }, index) => (level === 0 && nesting >= 0 ? index : []))
  return (
    <div class="markdown">
      {starts.map((start, index) => (
        <Block
          tokens={tokens.slice(start, starts[index + 1])}
          source={references + lines.slice(...(tokens[start]?.map ?? [0])).join("\n")}
        />
      ))}
    </div>
  )
})
