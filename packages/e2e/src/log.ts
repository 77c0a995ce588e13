/** An append-only record that can be awaited. */
export class Log<A> {
  readonly entries: Array<A> = []
  #changed = Promise.withResolvers<void>()
  #ended: Error | undefined

  push(entry: A): void {
    this.entries.push(entry)
    this.#notify()
  }

  /** Fails every wait that the entries so far do not satisfy. The first reason is kept. */
  end(reason: Error): void {
    this.#ended ??= reason
    this.#notify()
  }

  /** The first entry at or after index `from`, past or future, that satisfies the predicate. */
  async waitFor(predicate: (entry: A) => unknown, from = 0): Promise<A> {
    for (let index = from; ; index++) {
      while (index >= this.entries.length) {
        if (this.#ended) throw this.#ended
        await this.#changed.promise
      }
      const entry = this.entries[index] as A
      if (predicate(entry)) return entry
    }
  }

  #notify(): void {
    this.#changed.resolve()
    this.#changed = Promise.withResolvers()
  }
}
