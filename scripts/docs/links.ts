/** Finds the links of the docs that lead nowhere, and the files that they name which do not exist. */
import { posix } from "node:path"
import type { Page } from "./page.ts"

/** Says whether there is a file or a folder at a path from the root. */
type Exists = (path: string) => boolean

/** A reader of the installed package cannot follow a link to a file that only a clone has, so those stay few. */
export const maxLinksToClone = 25

const isInstalled = (path: string): boolean => /^(docs\/|README\.md$|CHANGELOG\.md$|LICENSE$)/.test(path)

const relativeLinks = (page: Page): Array<{ link: string; target: string; anchor: string | undefined }> =>
  page.links
    .filter((link) => !URL.canParse(link))
    .map((link) => {
      const [file, anchor] = link.split("#").map(decodeURIComponent)
      return { link, anchor, target: file ? posix.join(posix.dirname(page.path), file) : page.path }
    })

export function linkFaults(pages: ReadonlyArray<Page>, exists: Exists): Array<string> {
  const faults = pages.flatMap((page) =>
    relativeLinks(page).flatMap(({ link, target, anchor }) => {
      if (!exists(target)) return `${page.path}: the link ${link} leads to no file`
      const isFound = anchor === undefined || pages.some(({ path, anchors }) => path === target && anchors.has(anchor))
      return isFound ? [] : `${page.path}: the link ${link} leads to no heading`
    }),
  )
  const toClone = pages
    .filter(({ path }) => isInstalled(path))
    .flatMap(relativeLinks)
    .filter(({ target }) => !isInstalled(target))
  if (toClone.length <= maxLinksToClone) return faults
  return [...faults, `${toClone.length} links leave the installed package, and at most ${maxLinksToClone} may`]
}

/** Inline code names a file if it starts with `packages/` or `scripts/`, or is a test's path from `packages/`. */
export const namedFileFaults = (page: Page, exists: Exists): Array<string> =>
  page.spans
    .filter((span) => /^(packages|scripts)\/[\w./-]*$/.test(span) || /^\w+\/[\w./-]+\.test\.ts$/.test(span))
    .filter((span) => !exists(span) && !exists(`packages/${span}`))
    .map((span) => `${page.path}: there is no file ${span}`)
