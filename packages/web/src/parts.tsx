/** The small parts that several views use. */
import type { ComponentChildren, VNode } from "preact"
import { useEffect, useRef, useState } from "preact/hooks"
import { inboxHref } from "./route.ts"

const icons = {
  back: "M15 5l-7 7 7 7",
  plus: "M12 5v14M5 12h14",
  down: "M12 5v14M6 13l6 6 6-6",
  fold: "M9 6l6 6-6 6",
  stop: "M7 7h10v10H7z",
  done: "M5 12.5l4.5 4.5L19 7.5",
  failed: "M6 6l12 12M18 6L6 18",
  running: "M12 4a8 8 0 1 1-8 8",
  pending: "M12 4a8 8 0 1 0 .01 0",
  interrupted: "M6 12h12",
}

export type IconName = keyof typeof icons

/** An icon with no `label` is only a decoration. */
export const Icon = ({ name, label }: { readonly name: IconName; readonly label?: string }): VNode => (
  <svg class={`icon ${name}`} viewBox="0 0 24 24" role="img" aria-label={label} aria-hidden={label === undefined}>
    <path d={icons[name]} />
  </svg>
)

/** Fills a view that has nothing else to show, and says what to do next. */
export const Blank = ({
  title,
  children,
}: {
  readonly title: string
  readonly children?: ComponentChildren
}): VNode => (
  <div class="blank">
    <h2>{title}</h2>
    {children}
  </div>
)

export const Loading = ({ children }: { readonly children: string }): VNode => (
  <p class="blank loading" role="status">
    <Icon name="running" /> {children}
  </p>
)

/** A message of the host, in which backticks mark a command. */
export const HostText = ({ text }: { readonly text: string }): VNode => (
  <>{text.split(/`([^`]+)`/).map((part, index) => (index % 2 === 0 ? part : <code>{part}</code>))}</>
)

export const Failure = (props: {
  readonly title: string
  readonly error: string
  readonly retry: () => void
}): VNode => (
  <Blank title={props.title}>
    <p role="alert">
      <HostText text={props.error} />
    </p>
    <button onClick={props.retry}>Try again</button>
  </Blank>
)

export const ErrorLine = ({ error }: { readonly error: string | undefined }): VNode | null =>
  error === undefined ? null : (
    <p class="error" role="alert">
      <HostText text={error} />
    </p>
  )

/** The top of a thread or a form. It takes the focus, so that a keyboard or a screen reader arrives where the eye does. */
export function ViewHeader(props: {
  readonly title: string
  readonly detail?: ComponentChildren
  readonly children?: ComponentChildren
}): VNode {
  const heading = useRef<HTMLHeadingElement>(null)
  useEffect(() => heading.current?.focus(), [])
  return (
    <header class="bar">
      <a class="button quiet back" href={inboxHref} aria-label="Back to the inbox">
        <Icon name="back" />
      </a>
      <div class="titles">
        <h1 ref={heading} tabIndex={-1} dir="auto">
          {props.title}
        </h1>
        {props.detail && <p>{props.detail}</p>}
      </div>
      {props.children}
    </header>
  )
}

/** The content is drawn only while the fold is open. */
export function Fold(props: {
  readonly summary: ComponentChildren
  readonly children: () => ComponentChildren
}): VNode {
  const [isOpen, setOpen] = useState(false)
  return (
    <details class="folding" onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>
        {props.summary}
        <Icon name="fold" />
      </summary>
      {isOpen && <div class="folded">{props.children()}</div>}
    </details>
  )
}

export const Badge = ({ status }: { readonly status: string }): VNode => (
  <span class={`badge ${status}`}>{status === "budget" ? "over budget" : status}</span>
)
