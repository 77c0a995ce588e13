/**
 * Gives a session to one process at a time. A process writes a file of its own for the session, and then looks for the file
 * of another that is alive. Of two that do so at once, at least one finds the other. No process ever takes over another's
 * file, so a dead owner leaves no lock to be broken. The files are not flushed, because a power cut ends their owners too.
 */
import { randomUUID } from "node:crypto"
import { readFileSync, rmSync, writeFileSync } from "node:fs"
import { join } from "node:path"
import { digestOf, ifPresent, makeDirectory, namesIn } from "./files.ts"
import { type Identity, isAlive, isRunning, ownIdentity } from "./processes.ts"

/** A process that has claimed a session. `name` says what it is, as in "the background host". */
export interface Owner extends Identity {
  readonly name: string
}

function ownerIn(path: string): Owner | undefined {
  try {
    return JSON.parse(readFileSync(path, "utf8")) as Owner
  } catch {
    return undefined
  }
}

/** The claims of one store. They are counted, so each `take` that succeeds needs its own `release`. */
export class Claims {
  readonly #directory: string
  readonly #name: string
  readonly #suffix = `.${process.pid}.${randomUUID()}`
  readonly #held = new Map<string, number>()

  constructor(storeDirectory: string, name: string) {
    this.#directory = join(storeDirectory, "owners")
    this.#name = name
  }

  holds(sessionId: string): boolean {
    return this.#held.has(sessionId)
  }

  /** The other process that owns the session, if there is one. */
  rivalFor(sessionId: string): Owner | undefined {
    const prefix = digestOf(sessionId)
    for (const fileName of namesIn(this.#directory)) {
      if (!fileName.startsWith(prefix) || fileName.endsWith(this.#suffix)) continue
      const path = join(this.#directory, fileName)
      const owner = ownerIn(path)
      if (owner && isAlive(owner)) return owner
      // A running process whose file is still empty has yet to look for rivals, and will then find this one.
      if (owner || !isRunning(Number(fileName.split(".")[1]))) rmSync(path, { force: true })
    }
    return undefined
  }

  /** Claims the session, or gives the other process that owns it. */
  take(sessionId: string): Owner | undefined {
    const count = this.#held.get(sessionId) ?? 0
    if (count === 0) this.#announce(sessionId)
    this.#held.set(sessionId, count + 1)
    let isTaken = false
    try {
      const rival = count === 0 ? this.rivalFor(sessionId) : undefined
      isTaken = !rival
      return rival
    } finally {
      if (!isTaken) this.release(sessionId)
    }
  }

  release(sessionId: string): void {
    const count = (this.#held.get(sessionId) ?? 1) - 1
    if (count > 0) return void this.#held.set(sessionId, count)
    this.#held.delete(sessionId)
    try {
      ifPresent(() => rmSync(this.#pathOf(sessionId)))
    } catch {
      // A file that cannot be removed counts for nothing once this process has ended.
    }
  }

  #pathOf(sessionId: string): string {
    return join(this.#directory, digestOf(sessionId) + this.#suffix)
  }

  #announce(sessionId: string): void {
    try {
      makeDirectory(this.#directory)
      const owner: Owner = { ...ownIdentity(), name: this.#name }
      writeFileSync(this.#pathOf(sessionId), JSON.stringify(owner), { mode: 0o600 })
    } catch {
      // On a full disk no process can store new work, and this one must still be able to remove work that has ended.
    }
  }
}
