/** Keeps a thread at its end while it grows, or else at the turn that the user is reading, also through a reload. */
import type { RefObject } from "preact"
import { useLayoutEffect, useRef, useState } from "preact/hooks"

/** Where the user is reading, unless that is the end. It is kept in the entry of the tab's history. */
interface Place {
  readonly lastTurns: number
  readonly turnId: string
  /** From the top of the view to the top of that turn, in pixels. */
  readonly offset: number
}

export interface Scroll {
  /** For the element that scrolls, which must have one child. */
  readonly ref: RefObject<HTMLDivElement | null>
  readonly isAtEnd: boolean
  readonly toEnd: () => void
  /** Holds the present place while more is added above it. */
  readonly hold: () => void
  /** Goes to the top of a new last element that is too tall for the view, unless the user is reading elsewhere. */
  readonly showStartOf: (element: HTMLElement) => void
}

const nearPixels = 48
const marginPixels = 8
/** Safari limits how often a page may change its history. */
const savingMillis = 350

export const savedPlace = (): Place | undefined => (history.state as { readonly place?: Place } | null)?.place

const turnsIn = (view: HTMLElement): Array<HTMLElement> => Array.from(view.querySelectorAll<HTMLElement>("[data-turn]"))

function placeIn(view: HTMLElement): Place | undefined {
  const turns = turnsIn(view)
  const turn = turns.findLast(({ offsetTop }) => offsetTop <= view.scrollTop) ?? turns[0]
  return turn && { lastTurns: turns.length, turnId: turn.dataset.turn ?? "", offset: turn.offsetTop - view.scrollTop }
}

export function useScroll(): Scroll {
  const ref = useRef<HTMLDivElement>(null)
  const place = useRef(savedPlace())
  const [isAtEnd, setAtEnd] = useState(place.current === undefined)
  /** The position that this hook last set or saw. A scroll event that finds it unchanged was not the user's. */
  const known = useRef(0)

  function setPlace(next: Place | undefined): void {
    place.current = next
    setAtEnd(next === undefined)
  }

  function restore(): void {
    const { current: view } = ref
    if (!view) return
    const turn = place.current && turnsIn(view).find(({ dataset }) => dataset.turn === place.current?.turnId)
    if (!place.current) view.scrollTop = view.scrollHeight
    else if (turn) view.scrollTop = turn.offsetTop - place.current.offset
    known.current = view.scrollTop
  }

  useLayoutEffect(() => {
    const { current: view } = ref
    if (!view) return undefined
    const { hash } = location
    let saving: ReturnType<typeof setTimeout> | undefined
    const onScroll = (): void => {
      if (view.scrollTop !== known.current) {
        known.current = view.scrollTop
        setPlace(view.scrollHeight - view.scrollTop - view.clientHeight < nearPixels ? undefined : placeIn(view))
      }
      saving ??= setTimeout(() => {
        saving = undefined
        if (location.hash === hash && place.current !== savedPlace()) history.replaceState({ place: place.current }, "")
      }, savingMillis)
    }
    // What the user unfolds must stay in sight, though the thread grows by it.
    const onClick = ({ target }: Event): void => {
      if (target instanceof Element && target.closest("details:not([open]) > summary")) setPlace(placeIn(view))
    }
    const sizes = new ResizeObserver(() => {
      restore()
      if (view.scrollHeight - view.scrollTop - view.clientHeight < 1) setPlace(undefined)
    })
    for (const element of [view, ...view.children]) sizes.observe(element)
    view.addEventListener("scroll", onScroll, { passive: true })
    view.addEventListener("click", onClick)
    return () => {
      sizes.disconnect()
      clearTimeout(saving)
    }
  }, [])

  return {
    ref,
    isAtEnd,
    toEnd: () => {
      setPlace(undefined)
      restore()
    },
    showStartOf: ({ offsetTop }) => {
      const { current: view } = ref
      if (!view || place.current || view.scrollHeight - offsetTop <= view.clientHeight) return
      view.scrollTop = offsetTop - marginPixels
      setPlace(placeIn(view))
    },
    hold: () => setPlace(ref.current ? placeIn(ref.current) : undefined),
  }
}
