/** The writing half of an SDK stream, without the cost of a stream. */

/** Takes a message. It returns a promise only if the sender has to wait. */
export type Write<A> = (message: A) => Promise<void> | void

const done = Promise.resolve()

/**
 * The SDK gets a new writer for each message, and sends one message at a time. A real writer's lock and queue are
 * therefore not needed, and would cost more than all the other work of sending. `getWriter` always returns the same
 * object, which calls `write`.
 */
export class Outlet<A> extends WritableStream<A> {
  readonly #writer: WritableStreamDefaultWriter<A>

  constructor(write: Write<A>) {
    super({ write })
    this.#writer = {
      ready: done,
      closed: new Promise(() => {}),
      desiredSize: 1,
      write: (message: A) => write(message) ?? done,
      close: () => this.close(),
      abort: (reason: unknown) => this.abort(reason),
      releaseLock: () => {},
    }
  }

  override getWriter(): WritableStreamDefaultWriter<A> {
    return this.#writer
  }
}
