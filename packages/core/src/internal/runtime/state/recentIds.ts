/** The ids of earlier turns and messages that a runtime still needs to recognize. */
import { BoundedMap } from "@acp-lifetime/shared/boundedMap"

/** How many ids of each kind a runtime remembers. */
export const idsRemembered = 256

/** Remembers which turns are this host's, and which turn read each message. The oldest ids are forgotten first. */
export class RecentIds {
  readonly #ownTurnIds = new BoundedMap<string, true>(idsRemembered)
  readonly #turnIdsByInputId = new BoundedMap<string, string>(idsRemembered)

  noteOwnTurn(turnId: string): void {
    this.#ownTurnIds.set(turnId, true)
  }

  /** Whether this host began or stopped the turn. An input with any other turn id comes from another host. */
  isOwnTurn(turnId: string): boolean {
    return this.#ownTurnIds.has(turnId)
  }

  noteDelivery(inputId: string, turnId: string): void {
    this.#turnIdsByInputId.set(inputId, turnId)
  }

  /** The id of the turn that read this message. The retry of a steer is answered with that id, and is not sent. */
  turnThatRead(inputId: string): string | undefined {
    return this.#turnIdsByInputId.get(inputId)
  }

  /** Forgets every delivery, because a message that a rollback has removed may be sent again. */
  forgetDeliveries(): void {
    this.#turnIdsByInputId.clear()
  }
}
