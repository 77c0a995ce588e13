/** Running the server's commands. */
import { basename, dirname } from "node:path"
import type { Backend, Content } from "@acp-lifetime/core"
import {
  outdatedKitError,
  outdatedKitMessage,
  dispatchCommand,
  DispatchRequest,
  rpcId,
  versionProbe,
} from "@acp-lifetime/rpc"
import * as Effect from "effect/Effect"
import * as Schema from "effect/Schema"
import { type Api, data } from "../transport/api.ts"
import type { Catalog } from "../sessions/catalog.ts"
import { pathOf, type Prompt, toPrompt } from "./prompt.ts"
import { type Call, refuse } from "../transport/http.ts"
import { type Inbox, inputId } from "./inbox.ts"
import { opaqueLinks, opaqueNotes } from "./binary.ts"
import type { Ranges } from "./ranges.ts"
import { skillCommands } from "./skills.ts"
import type { Stops } from "./stops.ts"
import * as Wire from "../transport/wire.ts"

const compact: Backend.CommandInfo = { name: "compact", description: "Compact the session" }

const encodeDispatchRequest = Schema.encodeSync(DispatchRequest)

const Entries = data(Schema.Array(Wire.FileEntry))

/** A missing file would make the executor fail. Unlike a prompt, a command cannot be sent again without that file. */
const withReadableFiles = (api: Api, directory: string, content: ReadonlyArray<Content.Content>): Call<Prompt> => {
  const missing = (uri: string): Effect.Effect<boolean> => {
    const path = pathOf(uri)
    if (path === undefined || path === directory) return Effect.succeed(false)
    return api.json({ method: "GET", path: ["fs", "list"], directory, query: { path: dirname(path) } }, Entries).pipe(
      Effect.map(({ data }) => !data.some((entry) => basename(entry.path) === basename(path))),
      Effect.orElseSucceed(() => true),
    )
  }
  const uris = toPrompt(content).files.map(({ uri }) => uri)
  return Effect.zipWith(Effect.filter(uris, missing), opaqueLinks(content), (absent, opaque) => {
    const prompt = toPrompt(content, [...absent, ...opaque])
    return { ...prompt, context: [...prompt.context, ...opaqueNotes(content)] }
  })
}

/** Refuses a command where an outdated kit answers the RPC, since a stop might not hold there. */
const checkKitVersion = Effect.fnUntraced(function* (
  api: Api,
  directory: string,
): Effect.fn.Return<void, Backend.BackendError> {
  const probe = { path: ["rpc", rpcId, "running"], directory, body: { input: versionProbe }, readOnly: true }
  const answer = yield* api.json({ method: "POST", ...probe, tolerate: outdatedKitError }, Schema.Unknown)
  if (answer !== undefined) return
  return yield* refuse("failed", outdatedKitMessage((yield* api.rpc("hello", directory, {}))?.plugins ?? []))
})

/** The port for the commands of OpenCode and its plugins, with `/compact` added. */
export const makeCommands = (
  api: Api,
  catalog: Catalog,
  ranges: Ranges,
  inbox: Inbox,
  stops: Stops,
): Backend.BackendCommands["Service"] => {
  const listed = Effect.fnUntraced(function* (directory: string) {
    const [own, skills] = yield* Effect.all([catalog.commands(directory), catalog.skills(directory)], {
      concurrency: 2,
    })
    const commands = own.some(({ name }) => name === compact.name) ? own : [...own, compact]
    return { commands, skills: skillCommands(skills, commands) }
  })

  return {
    list: (session) =>
      Effect.map(listed(session.directory), ({ commands, skills }) => [
        ...commands,
        ...skills.map(({ skillId: _, ...command }) => command),
      ]),

    run: Effect.fnUntraced(function* (session, { name, text, attachments, turnId }) {
      const { id: sessionId, directory } = session
      const content = text === "" ? attachments : [{ _tag: "Text" as const, text }, ...attachments]
      const own = { sessionId, inputId: inputId(sessionId, turnId), turnId }
      const { commands, skills } = yield* listed(directory)
      const skillId = skills.find((skill) => skill.name === name)?.skillId
      if (skillId !== undefined) return yield* inbox.admit({ ...own, content, command: { name, text }, skillId })

      // While a revert is staged, an input that is no prompt, such as that of `/goal`, starts no cycle.
      yield* inbox.commitUndos(sessionId)
      const begun = yield* api.rpc("begin", directory, { sessionID: sessionId, command: name, turn: turnId })
      const builtIn = name === compact.name && commands.includes(compact)
      // Only a current plugin offers the dispatcher (with `relay: true`), so that answer needs no check.
      if (begun && !begun.relay && !builtIn) yield* checkKitVersion(api, directory)
      const { context, ...prompt } = yield* withReadableFiles(api, directory, builtIn ? [] : content)
      const target = begun?.relay
        ? { name: dispatchCommand, text: encodeDispatchRequest({ name, text: prompt.text, turn: turnId }) }
        : { name }
      const execute = builtIn
        ? api.act("POST", sessionId, ["compact"], { body: {} })
        : api.act("POST", sessionId, ["command"], { body: { ...prompt, ...target, delivery: "steer" } })
      yield* ranges.around(
        session,
        turnId,
        { name, text },
        Effect.andThen(inbox.parkContext(own, context), stops.keepOpenUntilAnnounced(sessionId, execute)),
      )
    }),

    announce: stops.announce,
    follow: ranges.follow,
  }
}
