/** What every measure is given, and the fixtures that several measures share. */
import { setTimeout } from "node:timers/promises"
import type { ScriptedModel } from "@acp-lifetime/e2e"
import { Home } from "./home.ts"
import { Samples } from "./samples.ts"
import type { Sizes } from "./sizes.ts"

/** Adds its figures to `bench.samples`, and fails unless the work was really done. */
export type Measure = (bench: Bench) => Promise<void>

/** Makes something that measures share. What it adds to `stack` ends with it. */
export type Fixture<A> = (bench: Bench, stack: AsyncDisposableStack) => Promise<A>

class Fixtures {
  readonly #made = new Map<Fixture<unknown>, Promise<unknown>>()
  readonly #stack = new AsyncDisposableStack()

  get<A>(fixture: Fixture<A>, bench: Bench): Promise<A> {
    if (!this.#made.has(fixture)) this.#made.set(fixture, fixture(bench, this.#stack))
    return this.#made.get(fixture) as Promise<A>
  }

  clear(): Promise<void> {
    this.#made.clear()
    return this.#stack.disposeAsync()
  }
}

export class Bench implements AsyncDisposable {
  readonly model: ScriptedModel
  readonly sizes: Sizes
  readonly samples = new Samples()
  /** What the report says beneath its tables. */
  readonly notes = new Set<string>()
  /** Where the CPU profiles of the current measure go, if they are wanted. */
  profile: string | undefined
  readonly #stored = new Fixtures()
  #running = new Fixtures()

  constructor(model: ScriptedModel, sizes: Sizes) {
    this.model = model
    this.sizes = sizes
  }

  /** A fixture that is only files. It is made once for the whole run. */
  stored<A>(fixture: Fixture<A>): Promise<A> {
    return this.#stored.get(fixture, this)
  }

  /** A fixture with processes. It lasts until `stopRunning`. */
  running<A>(fixture: Fixture<A>): Promise<A> {
    return this.#running.get(fixture, this)
  }

  async stopRunning(): Promise<void> {
    const running = this.#running
    this.#running = new Fixtures()
    await running.clear()
  }

  newHome(): Promise<Home> {
    return Home.create(this.model, () => this.profile)
  }

  /** A new server goes on working for a moment, which would count against whatever is timed next. */
  settle(): Promise<void> {
    return setTimeout(this.sizes.settleMillis)
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stopRunning().finally(() => this.#stored.clear())
  }
}
