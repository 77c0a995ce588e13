/** What the library's goal says to the model, and how it reads the model's verdict. */
import type { Content } from "@acp-lifetime/core/Content"

/** What a check has found. `Blocked` means that the work cannot go on without the user. */
export interface Verdict {
  readonly _tag: "Met" | "NotMet" | "Blocked"
  /** The user sees it. After `NotMet` the model reads it too, so it should say what is still wrong. */
  readonly reason?: string | undefined
}

/** The user sees only the headline of a prompt. */
const prompt = (headline: string, instructions: string): ReadonlyArray<Content> => [
  { _tag: "Text", text: headline },
  { _tag: "Text", text: instructions, audience: "assistant" },
]

/** Asks for a round of work. `finding` is what the last check missed. */
export const workPrompt = (objective: string, finding: string | undefined): ReadonlyArray<Content> =>
  prompt(
    `Work on this goal: ${objective}`,
    [
      "The user may be away, so decide what you can by yourself. Your work is checked when you stop.",
      ...(finding ? [`The last check found the goal not yet met:\n${finding}`] : []),
    ].join("\n"),
  )

/** Asks the model to judge the work so far. */
export const checkPrompt = (objective: string): ReadonlyArray<Content> =>
  prompt(
    "Check whether the goal is met.",
    [
      `The goal is: ${objective}`,
      "Go by the evidence, and change nothing. End your reply with exactly one of these lines:",
      "MET: <what shows it>",
      "NOT MET: <what is missing>",
      "BLOCKED: <what only the user can do>",
    ].join("\n"),
  )

/** Reads the last verdict in a reply, in whatever letter case or Markdown emphasis. */
export const verdictIn = (reply: string): Verdict | undefined => {
  const lines = reply.matchAll(/^[ \t>*_`#-]*(met|not[ _-]met|blocked)[ *_`]*(?::[ *_`]*(.*)|\.?)$/gim)
  const [, word, reason] = [...lines].at(-1) ?? []
  if (word === undefined) return undefined
  return { _tag: /^met/i.test(word) ? "Met" : /^not/i.test(word) ? "NotMet" : "Blocked", reason: reason?.trim() }
}
