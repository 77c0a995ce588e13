/**
 * A session's annotations in the journal. The record `annotations` is the page that is being filled, so a write is no
 * larger in a long session than in a short one. A full page moves to `annotations-N`, where it replaces the oldest.
 */
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import * as Semaphore from "effect/Semaphore"
import type { Journal, JournalError } from "../../Journal.ts"
import { bytesOf } from "../size.ts"
import { type Annotation, Page, pageBytes } from "./annotation.ts"

/** How many full pages a session keeps. The turns before them are replayed as the backend's history tells them. */
const fullPagesKept = 32

const latestName = "annotations"
const fullPageName = (number: number): string => `${latestName}-${number % fullPagesKept}`

const firstPage: Page = { version: 1, number: 0, annotations: [] }

const sizeOf = ({ annotations }: Page): number => annotations.reduce((bytes, { update }) => bytes + bytesOf(update), 0)

/** Changes are made in memory at once, and `flush` stores all that are outstanding. */
export class AnnotationLog {
  /** This is undefined if the stored records could not be read. They are then left as they are. */
  readonly #journal: Journal["Service"] | undefined
  readonly #sessionId: string
  readonly #oneFlushAtATime = Semaphore.makeUnsafe(1)
  /** The records that have yet to be written, by name. `undefined` stands for a removal. */
  readonly #unstored = new Map<string, Page | undefined>()
  #fullPages: ReadonlyArray<Page>
  #latest: Page
  #latestBytes: number
  #isFrozen = false
  #isFlushDue = false

  constructor(journal: Journal["Service"] | undefined, sessionId: string, pages: ReadonlyArray<Page>) {
    this.#journal = journal
    this.#sessionId = sessionId
    this.#fullPages = pages.slice(0, -1)
    this.#latest = pages.at(-1) ?? firstPage
    this.#latestBytes = sizeOf(this.#latest)
  }

  /** Every annotation, stored or not, oldest first. */
  get all(): ReadonlyArray<Annotation> {
    return [...this.#fullPages, this.#latest].flatMap(({ annotations }) => annotations)
  }

  /** Starts a flush with `fork`, unless one that will store the changes so far is waiting already. */
  storeSoon(fork: (work: Effect.Effect<void>) => unknown): void {
    if (this.#isFlushDue || this.#unstored.size === 0) return
    this.#isFlushDue = true
    fork(this.flush)
  }

  add(annotation: Annotation): void {
    if (this.#isFrozen) return
    if (this.#latestBytes >= pageBytes) {
      this.#fullPages = [...this.#fullPages.slice(1 - fullPagesKept), this.#latest]
      this.#schedule(fullPageName(this.#latest.number), this.#latest)
      this.#latest = { ...firstPage, number: this.#latest.number + 1 }
      this.#latestBytes = 0
    }
    this.#latestBytes += bytesOf(annotation.update)
    this.#latest = { ...this.#latest, annotations: [...this.#latest.annotations, annotation] }
    this.#schedule(latestName, this.#latest)
  }

  remove(annotations: ReadonlySet<Annotation>): void {
    if (this.#isFrozen) return
    const without = (name: string, page: Page): Page => {
      const kept = { ...page, annotations: page.annotations.filter((each) => !annotations.has(each)) }
      if (kept.annotations.length < page.annotations.length) this.#schedule(name, kept)
      return kept
    }
    this.#fullPages = this.#fullPages.map((page) => without(fullPageName(page.number), page))
    this.#latest = without(latestName, this.#latest)
  }

  /** Removes every record for good, because the session has been deleted. */
  erase(): void {
    for (const { number } of this.#fullPages) this.#schedule(fullPageName(number), undefined)
    if (this.#latest !== firstPage) this.#schedule(latestName, undefined)
    this.#fullPages = []
    this.#latest = firstPage
    this.freeze()
  }

  /** Ignores every later change. */
  freeze(): void {
    this.#isFrozen = true
  }

  /** Stores the changes so far. No work depends on them, so it does not wait for the disk. If it fails, it logs why, and the changes stay outstanding. */
  get flush(): Effect.Effect<void> {
    const store = Effect.gen({ self: this }, function* () {
      this.#isFlushDue = false
      for (const [name, page] of this.#unstored) {
        yield* this.#journal?.write(this.#sessionId, name, page, { flush: false, itemsAreFinal: true }) ?? Effect.void
        if (this.#unstored.get(name) === page) this.#unstored.delete(name)
      }
    })
    return this.#oneFlushAtATime
      .withPermit(Effect.uninterruptible(store))
      .pipe(Effect.catch(({ message }) => Effect.logWarning(message)))
  }

  /** Records are written in the order of their latest changes, so a full page is stored before the page that follows it. */
  #schedule(name: string, page: Page | undefined): void {
    this.#unstored.delete(name)
    this.#unstored.set(name, page)
  }
}

const readPages = Effect.fnUntraced(function* (
  journal: Journal["Service"],
  sessionId: string,
): Effect.fn.Return<ReadonlyArray<Page>, JournalError | Schema.SchemaError> {
  const read = (name: string): Effect.Effect<Page | undefined, JournalError | Schema.SchemaError> =>
    Effect.flatMap(journal.read(sessionId, name), Schema.decodeUnknownEffect(Schema.UndefinedOr(Page)))
  const latest = yield* read(latestName)
  if (!latest) return []
  const pages: Array<Page> = []
  for (let number = Math.max(0, latest.number - fullPagesKept); number < latest.number; number++) {
    const page = yield* read(fullPageName(number))
    // A crash while a page was being moved leaves a newer page in the place of the oldest.
    if (page?.number === number) pages.push(page)
  }
  return [...pages, latest]
})

/** Reads a session's annotations. No work depends on them, so the session opens even if they cannot be read. */
export const readAnnotationLog = (journal: Journal["Service"], sessionId: string): Effect.Effect<AnnotationLog> =>
  Effect.matchEffect(readPages(journal, sessionId), {
    onSuccess: (pages) => Effect.succeed(new AnnotationLog(journal, sessionId, pages)),
    onFailure: ({ message }) =>
      Effect.as(
        Effect.logWarning(
          `The annotations of session ${sessionId} cannot be read, and are left as they are. ${message}`,
        ),
        new AnnotationLog(undefined, sessionId, []),
      ),
  })
