/** A map that forgets the entry that was set longest ago, once it has more than `capacity`. */
export class BoundedMap<K, V> extends Map<K, V> {
  readonly #capacity: number

  constructor(capacity: number) {
    super()
    this.#capacity = capacity
  }

  override set(key: K, value: V): this {
    this.delete(key)
    super.set(key, value)
    for (const oldest of this.keys()) {
      if (this.size <= this.#capacity) break
      this.delete(oldest)
    }
    return this
  }
}
