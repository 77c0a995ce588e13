/** A tool call as one line, which unfolds to its input, its diffs and its output. */
import { createContext, type VNode } from "preact"
import { useContext, useLayoutEffect, useRef, useState } from "preact/hooks"
import { Fold, Icon } from "../parts.tsx"
import { Diff } from "../text/diff.tsx"
import { Exact } from "../text/exact.tsx"
import { pathIn } from "../text/names.ts"
import type { ToolCall } from "./types.ts"

/** The session's directory, from which paths are shown. */
export const Directory = createContext("")

const outputShown = 20_000
const nearPixels = 16
// oxlint-disable-next-line no-control-regex
const terminalCodes = /\x1b\[[\d;?]*[A-Za-z]/g

const statusIcons = { running: "running", completed: "done", failed: "failed", interrupted: "interrupted" } as const
const verbs: Partial<Record<ToolCall["kind"], string>> = {
  execute: "Run",
  read: "Read",
  edit: "Edit",
  delete: "Delete",
  move: "Move",
  search: "Search",
  fetch: "Fetch",
}

export const StatusIcon = ({ status }: Pick<ToolCall, "status">): VNode => (
  <Icon name={statusIcons[status]} label={status} />
)

export function Diffs({ diffs }: Pick<ToolCall, "diffs">): VNode {
  const directory = useContext(Directory)
  return (
    <>
      {diffs.map((diff) => (
        <Diff {...diff} path={pathIn(directory, diff.path)} />
      ))}
    </>
  )
}

/** Named values, each in full. */
export const Fields = ({ fields }: { readonly fields: ReadonlyArray<readonly [string, unknown]> }): VNode | null =>
  fields.length === 0 ? null : (
    <dl class="fields">
      {fields.map(([name, value]) => (
        <div>
          <dt>
            <Exact text={name} />
          </dt>
          <dd>
            <Exact text={typeof value === "string" ? value : (JSON.stringify(value, null, 2) ?? "")} />
          </dd>
        </div>
      ))}
    </dl>
  )

/** The output of a running call stays at its end, unless the user has scrolled away from there. */
function Output({ text, isLive }: { readonly text: string; readonly isLive: boolean }): VNode {
  const [isWhole, setWhole] = useState(false)
  const box = useRef<HTMLPreElement>(null)
  const follows = useRef(isLive)
  useLayoutEffect(() => {
    if (follows.current) box.current?.scrollTo({ top: box.current.scrollHeight })
  }, [text])
  const isCut = !isWhole && text.length > outputShown
  return (
    <>
      {isCut && <button onClick={() => setWhole(true)}>Show the start of the output</button>}
      <pre
        ref={box}
        class="output"
        tabIndex={0}
        onScroll={({ currentTarget: { scrollHeight, scrollTop, clientHeight } }) => {
          follows.current = scrollHeight - scrollTop - clientHeight < nearPixels
        }}
      >
        {(isCut ? text.slice(-outputShown) : text).replaceAll(terminalCodes, "")}
      </pre>
    </>
  )
}

/** Some agents give a call no other title than the name of its tool. */
function subjectOf({ title, name, input, locations }: ToolCall, directory: string): string {
  if (title !== name) return pathIn(directory, title)
  const named = [input.pattern, input.url, input.query, input.description].find((value) => typeof value === "string")
  return named ?? locations.map((path) => pathIn(directory, path)).join(", ")
}

export function ToolCallView({ call }: { readonly call: ToolCall }): VNode {
  const { status, exitCode, output, error, diffs, attachments } = call
  const subject = subjectOf(call, useContext(Directory))
  const verb = verbs[call.kind] ?? call.name
  const summary = (
    <>
      <StatusIcon status={status} />
      {!subject.toLowerCase().startsWith(`${verb.toLowerCase()} `) && <span class="verb">{verb}</span>}
      <span class="subject">
        <Exact text={subject.slice(0, 300)} />
      </span>
      {exitCode ? <span class="error">exit {exitCode}</span> : null}
    </>
  )
  return (
    <Fold summary={summary}>
      {() => (
        <>
          {diffs.length > 0 ? <Diffs diffs={diffs} /> : <Fields fields={Object.entries(call.input)} />}
          {output !== "" && <Output text={output} isLive={status === "running"} />}
          {error !== undefined && !output.includes(error) && <p class="error">{error}</p>}
          {attachments.length > 0 && (
            <p class="note">The result also has an attachment, which this page does not show.</p>
          )}
          {status === "running" && output === "" && <p class="note">There is no output yet.</p>}
        </>
      )}
    </Fold>
  )
}
