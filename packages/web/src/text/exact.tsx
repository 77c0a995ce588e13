/** Text that the user judges a request by. Nothing in it is hidden or reordered. */
import { reveal } from "@acp-lifetime/shared/reveal"
import type { VNode } from "preact"

export const Exact = ({ text }: { readonly text: string }): VNode => (
  <span class="exact">
    {reveal(text)
      .split(/(<U\+[\dA-F]+>)/)
      .map((part, index) => (index % 2 === 0 ? part : <mark>{part}</mark>))}
  </span>
)
