/** A host that imports the library: core's services over `OpenCodeBackend`, with no ACP. */
import { Backend, History, Lifetime, Sessions, type Turn } from "@acp-lifetime/core"
import { Latch, Log, type Replies } from "@acp-lifetime/e2e"
import * as NodeHttpClient from "@effect/platform-node/NodeHttpClient"
import { Context, Effect, Exit, Layer, Redacted, Scope } from "effect"
import { HttpClient, type HttpClientRequest, HttpClientResponse } from "effect/http"
import { OpenCodeBackend } from "../src/index.ts"
import { conversation, type World } from "./world.ts"

/** Decides, perhaps after a wait, whether a request is answered with status 500 instead of being sent. */
export type Refuse = (request: HttpClientRequest.HttpClientRequest) => boolean | Promise<boolean>

export const backendOn = ({ server, sandbox }: Pick<World, "server" | "sandbox">, refuse: Refuse = () => false) => {
  const client = HttpClient.HttpClient.useSync(
    HttpClient.transform((send, request) =>
      Effect.flatMap(
        Effect.promise(async () => refuse(request)),
        (refused) =>
          refused ? Effect.succeed(HttpClientResponse.fromWeb(request, new Response("", { status: 500 }))) : send,
      ),
    ),
  )
  return OpenCodeBackend.layer({
    server: { url: server.url, password: Redacted.make(sandbox.password) },
  }).pipe(Layer.provide(Layer.effect(HttpClient.HttpClient, client)), Layer.provide(NodeHttpClient.layerNodeHttp))
}

/** A script of the model's, with what each of its requests held. */
export function scriptOn({ model }: World, replies: Replies) {
  const script = model.script(replies)
  return {
    ...script,
    sent: (index: number) => conversation(script.requests.at(index)),
    asked: (index: number) => Effect.promise(() => script.request(index)),
  }
}

/** The idle gap of `/rounds`. */
export function gapOn({ model }: World) {
  const hold = new Latch()
  const { marker } = model.script([{ hold }])
  return { marker, reached: Effect.promise(() => hold.reached), open: () => hold.open() }
}

export const startHost = Effect.fnUntraced(function* (world: World, refuse?: Refuse) {
  const scope = yield* Scope.fork(yield* Effect.scope)
  const services = yield* Layer.buildWithScope(Layer.provideMerge(Lifetime.layer, backendOn(world, refuse)), scope)
  const backend = Context.get(services, Backend.Backend)
  const history = Context.get(services, History.History)
  const sessions = Context.get(services, Sessions.Sessions)

  /** Opens a stored session. Each message carries `marker`, and has its text as its id. */
  const open = Effect.fnUntraced(function* (id: string, marker: string) {
    const log = new Log<Turn.Update>()
    const onUpdate = (update: Turn.Update) => Effect.sync(() => log.push(update))
    const session = yield* Scope.provide(sessions.attach(id, { onUpdate }), scope)
    const message = (text: string) => ({ messageId: text, content: `${text} ${marker}` })
    const all = <Tag extends Turn.Update["_tag"]>(tag: Tag) =>
      log.entries.filter((update): update is Extract<Turn.Update, { _tag: Tag }> => update._tag === tag)
    return {
      id,
      session,
      all,
      seen: <Tag extends Turn.Update["_tag"]>(tag: Tag, count = 1) =>
        Effect.promise(() => log.waitFor(() => all(tag).length >= count)).pipe(Effect.map(() => all(tag)[count - 1]!)),
      say: (text: string) => session.prompt(message(text)),
      submit: (text: string) => session.submit(message(text)),
      steer: (text: string) => session.steer(message(text)),
      run: (name: string, text: string) =>
        session.submit({ messageId: name, content: [], command: { name, text: `${text} ${marker}` } }),
    }
  })

  return {
    backend,
    history,
    commands: Context.get(services, Backend.BackendCommands),
    open,
    create: (marker: string, directory = world.sandbox.project) =>
      Effect.flatMap(backend.create({ directory }), ({ id }) => open(id, marker)),
    turnIds: (id: string) => Effect.map(history.turns(id), (entries) => entries.map(({ turnId }) => turnId)),
    /** A disconnect: the server carries on. */
    quit: Scope.close(scope, Exit.void),
  }
})
