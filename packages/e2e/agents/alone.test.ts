/** How each agent does without the wrapper. */
import { setTimeout } from "node:timers/promises"
import { afterAll, beforeAll, describe, expect, it } from "vitest"
import { agentNames } from "../src/index.ts"
import { checks } from "./checks.ts"
import { startSubject, type Subject } from "./subject.ts"
import { cell } from "./table.ts"

/** Some agents fail a check by never answering. A slow machine cannot turn that into a pass. */
async function silence({ editor }: Subject): Promise<"no"> {
  for (let seen = -1; seen < editor.frames.length; await setTimeout(4000)) seen = editor.frames.length
  return "no"
}

describe.each(agentNames)("%s alone", (name) => {
  let subject: Subject
  beforeAll(async () => void (subject = await startSubject(name, false)))
  afterAll(() => subject.close())

  it.each(Object.entries(checks))("%s: as the table says", async (title, check) => {
    if (cell(title, name) === "yes") return check(subject)
    const outcome = check(subject).then(
      () => "yes",
      () => "no",
    )
    // A check that replaces the process has to end before the next begins.
    expect(await (title.includes("restart") ? outcome : Promise.race([outcome, silence(subject)]))).toBe("no")
  })
})
