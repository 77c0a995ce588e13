const none: ReadonlySet<never> = new Set()

/** Sets of values by key. A key goes with its last value, so that finished sessions leave nothing behind. */
export class Groups<K, V> {
  readonly #sets = new Map<K, Set<V>>()

  get(key: K): ReadonlySet<V> {
    return this.#sets.get(key) ?? none
  }

  /** Returns the function that removes the value again. */
  add(key: K, value: V): () => void {
    const set = this.#sets.get(key) ?? new Set()
    this.#sets.set(key, set.add(value))
    return () => {
      if (set.delete(value) && set.size === 0) this.#sets.delete(key)
    }
  }
}
