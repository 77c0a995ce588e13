/** Serves the agent's requests for files: through the latest editor that answers, or else on the disk. */
import { mkdir, readFile, writeFile } from "node:fs/promises"
import { dirname, resolve } from "node:path"
import { RequestError } from "@agentclientprotocol/sdk/unstable"
import * as Effect from "effect/Effect"
import { type Fields, fieldsOf, numberAt, stringAt } from "@acp-lifetime/shared/json"
import type { Client } from "@acp-lifetime/acp/SessionSource"

const readMethod = "fs/read_text_file"
const writeMethod = "fs/write_text_file"

/** An editor that takes longer than this to read a file counts as frozen. */
const readDeadline = "5 seconds"
/** A write may take longer, since an editor may format the text or ask its user. */
const writeSeconds = 30

/** With no editor connected, there are no unsaved buffers, so the disk has the text that an editor would give. */
async function onDisk(method: string, params: unknown): Promise<Fields> {
  const path = stringAt(params, "path") ?? ""
  if (method === writeMethod) {
    await mkdir(dirname(path), { recursive: true })
    await writeFile(path, stringAt(params, "content") ?? "")
    return {}
  }
  const text = await readFile(path, "utf8").catch((error: NodeJS.ErrnoException) => {
    throw error.code === "ENOENT" ? RequestError.resourceNotFound(path) : error
  })
  const first = Math.max(0, (numberAt(params, "line") ?? 1) - 1)
  const lines = text.split(/(?<=\n)/).slice(first, first + (numberAt(params, "limit") ?? Infinity))
  return { content: lines.join("") }
}

/** The error as the agent is sent it. */
export const toRequestError = (error: unknown): RequestError =>
  error instanceof RequestError ? error : RequestError.internalError({ details: String(error) })

/** One request of the agent's. */
export interface FileRequest {
  readonly method: string
  readonly params: unknown
  /** The editors that could serve it, in the order in which to try them. */
  readonly editors: () => ReadonlyArray<Client>
  /** Waits until an editor has been sent the updates that came before the request. */
  readonly awaitTurn: (editor: Client) => Effect.Effect<void>
  /** Tells the user something in the session. */
  readonly remark: (text: string) => Effect.Effect<void>
}

/** A write that an editor has been sent, and has not answered. */
interface OpenWrite {
  readonly path: string | undefined
  /** True once the agent has been told that the write has failed. */
  isGivenUp: boolean
  /** The latest write to the same file that was begun after this one, and is done. */
  overtakenBy?: FileRequest
}

const passOver = Symbol("passOver")
type Attempt = Effect.Effect<unknown, RequestError>

/** An editor's error is the answer. Any other failure means that the editor has gone. */
const answerOf = (send: (signal: AbortSignal) => Promise<unknown>): Attempt =>
  Effect.catch(Effect.tryPromise(send), ({ cause }) =>
    cause instanceof RequestError ? Effect.fail(cause) : Effect.succeed(passOver),
  )

/**
 * Serves file requests, and guards against frozen editors. An editor that recovers from a freeze carries out the writes
 * that it was sent, which could overwrite newer text. An editor must therefore answer a ping before it is sent a write,
 * and a write that it leaves unanswered is watched in case it completes late.
 */
export class Files {
  /** The editors that have missed a deadline, and have answered nothing since. */
  readonly #frozen = new WeakSet<Client>()
  readonly #openWrites = new Set<OpenWrite>()

  /** Serves one request. */
  serve(request: FileRequest): Attempt {
    return Effect.suspend(() => {
      if (request.method !== writeMethod) return this.#tryEditors(request, [])
      const earlier = [...this.#openWrites].filter(({ path }) => path === stringAt(request.params, "path"))
      return Effect.tap(this.#tryEditors(request, []), () =>
        Effect.sync(() => earlier.forEach((write) => (write.overtakenBy = request))),
      )
    })
  }

  #tryEditors(request: FileRequest, tried: ReadonlyArray<Client>): Attempt {
    const editor = request.editors().find((each) => !tried.includes(each) && !this.#frozen.has(each))
    if (!editor) return Effect.tryPromise({ try: () => onDisk(request.method, request.params), catch: toRequestError })
    const attempt = request.method === writeMethod ? this.#write(editor, request) : this.#read(editor, request)
    return Effect.flatMap(Effect.andThen(request.awaitTurn(editor), attempt), (answer) =>
      answer === passOver ? this.#tryEditors(request, [...tried, editor]) : Effect.succeed(answer),
    )
  }

  #send(editor: Client, method: string, params: unknown, signal: AbortSignal): Promise<unknown> {
    return editor.request(method, params, signal).finally(() => this.#frozen.delete(editor))
  }

  /** Gives `passOver` if the editor is late. */
  #inTime(editor: Client, attempt: Attempt): Attempt {
    const giveUp = (): Attempt => {
      this.#frozen.add(editor)
      return Effect.as(Effect.logWarning("An editor has stopped answering, so it is not asked for files"), passOver)
    }
    return Effect.timeoutOrElse(attempt, { duration: readDeadline, orElse: giveUp })
  }

  #read(editor: Client, { params }: FileRequest): Attempt {
    return this.#inTime(
      editor,
      answerOf((signal) => this.#send(editor, readMethod, params, signal)),
    )
  }

  /**
   * Checks that the editor responds, with a harmless request for which an error also counts as a response. The request
   * reads no real file, because an editor may compare the next write with the text that it last returned. An unknown
   * method would not do, because some editors never answer one.
   */
  #ping(editor: Client, { params }: FileRequest): Attempt {
    const method = editor.capabilities().fs?.readTextFile ? readMethod : "_acp-lifetime/ping"
    const ping = { sessionId: fieldsOf(params).sessionId, path: resolve("/.acp-lifetime-ping") }
    const answer = answerOf((signal) => this.#send(editor, method, ping, signal))
    return this.#inTime(
      editor,
      Effect.orElseSucceed(answer, () => undefined),
    )
  }

  #write(editor: Client, request: FileRequest): Attempt {
    return Effect.gen({ self: this }, function* () {
      if ((yield* this.#ping(editor, request)) === passOver) return passOver
      const runFork = Effect.runForkWith(yield* Effect.context())
      const write: OpenWrite = { path: stringAt(request.params, "path"), isGivenUp: false }
      const sent = answerOf(async (signal) => {
        this.#openWrites.add(write)
        const answer = await this.#send(editor, writeMethod, request.params, signal).finally(() =>
          this.#openWrites.delete(write),
        )
        if (write.isGivenUp || write.overtakenBy) runFork(this.#afterLateWrite(request, write))
        return answer
      })
      // The editor may be asking its user about this write, so the write is not tried in another editor or on the disk.
      const giveUp = (): Attempt => {
        write.isGivenUp = true
        const message = `The editor has not confirmed the write to ${write.path} in ${writeSeconds} s. It may still make it.`
        return Effect.fail(new RequestError(-32603, message))
      }
      return yield* Effect.timeoutOrElse(sent, { duration: `${writeSeconds} seconds`, orElse: giveUp })
    })
  }

  /** Puts the agent's newer text back, if there is any, and tells the user. */
  #afterLateWrite({ remark }: FileRequest, { path, overtakenBy }: OpenWrite): Effect.Effect<void> {
    const late = `An editor was late in writing ${path}, and may have replaced newer changes.`
    if (!overtakenBy) return remark(`${late} Check that file.`)
    return Effect.matchEffect(this.serve(overtakenBy), {
      onSuccess: () => remark(`${late} The agent's latest text has been written again. Check that file.`),
      onFailure: ({ message }) => remark(`${late} The agent's latest text could not be written again. ${message}`),
    })
  }
}
