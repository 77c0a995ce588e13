/** Reads a running shell's output. No event carries the output, so the server is polled while the stream has a reader. */
import { Buffer } from "node:buffer"
import type { Backend } from "@acp-lifetime/core"
import { pollShell } from "@acp-lifetime/shared/pollShell"
import * as Effect from "effect/Effect"
import * as Predicate from "effect/Predicate"
import * as Schema from "effect/Schema"
import * as Stream from "effect/Stream"
import { type Api, data } from "../transport/api.ts"
import { type Call, ignoreNotFound } from "../transport/http.ts"
import * as Wire from "../transport/wire.ts"

/** A reader that is further behind than this many bytes skips to the end. One answer holds 64 KiB. */
const longestBacklog = 256 * 1024

const Shells = data(Schema.Array(Wire.Shell))
const OneShell = data(Wire.Shell)
const Page = Schema.Struct({ output: Schema.String, cursor: Schema.Finite, size: Schema.Finite })
const OnePage = data(Page)

/** Returns a page's text, and the byte at which the next read starts. A page can end inside a character, which is then read again. */
const advance = (from: number, { output, cursor, size }: typeof Page.Type): readonly [text: string, cursor: number] => {
  if (size - cursor > longestBacklog) return [`${output}\n[${size - cursor} bytes are left out]\n`, size]
  const isSplit = output !== "" && output.indexOf("\uFFFD") === output.length - 1
  return isSplit ? [output.slice(0, -1), from + Buffer.byteLength(output.slice(0, -1))] : [output, cursor]
}

const readPage = (api: Api, directory: string, shellId: string, cursor: number): Call<typeof Page.Type> =>
  api
    .json({ method: "GET", path: ["shell", shellId, "output"], directory, query: { cursor } }, OnePage)
    .pipe(Effect.map(({ data }) => data))

/** Builds the port's `readShell`. The status is read first, so that no output can come after the exit. */
export const makeReadShell = (api: Api): Backend.BackendBackground["Service"]["readShell"] =>
  Effect.fnUntraced(function* ({ directory }, shellId, from) {
    const shell = yield* ignoreNotFound(api.json({ method: "GET", path: ["shell", shellId], directory }, OneShell))
    const page = shell && (yield* ignoreNotFound(readPage(api, directory, shellId, from)))
    // A shell that has been killed is deleted with its output.
    if (!shell || !page) return { text: "", position: from, exit: {} }
    if (shell.data.status !== "running" && page.cursor >= page.size) {
      return { text: page.output, position: page.cursor, exit: { code: shell.data.exit ?? undefined } }
    }
    const [text, position] = advance(from, page)
    return { text, position }
  })

/** The output of a `shell` call from its start. A poll that fails counts as one that found no output. */
export const shellOutput = (api: Api, call: Backend.RunningCall): Stream.Stream<string> => {
  const { directory, sessionId, input, progress } = call

  // A call that was already running when its session was opened has reported no progress, and so no id.
  const findShell = Effect.map(api.json({ method: "GET", path: ["shell"], directory }, Shells), ({ data }) => {
    const matches = data.filter(
      ({ metadata, command }) => metadata?.sessionID === sessionId && command === input.command,
    )
    return matches.length === 1 ? matches[0]?.id : undefined
  })

  return Stream.suspend(() => {
    let shellId = Predicate.isString(progress?.shellID) ? progress.shellID : undefined
    let cursor = 0
    const read = Effect.gen(function* () {
      shellId ??= yield* findShell
      if (shellId === undefined) return ""
      const [text, nextCursor] = advance(cursor, yield* readPage(api, directory, shellId, cursor))
      cursor = nextCursor
      return text
    })
    return Stream.filter(pollShell(Effect.orElseSucceed(read, () => "")), (text) => text !== "")
  })
}
