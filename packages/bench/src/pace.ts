/** What the scripted model streams, and how fast. */
import { setTimeout } from "node:timers/promises"
import * as E2e from "@acp-lifetime/e2e"

/** Paces the model, or the server would join all of a reply's chunks into one. */
export class Pause extends E2e.Latch {
  override wait(): Promise<void> {
    return setTimeout(50)
  }
}

export const chunk = "word "
