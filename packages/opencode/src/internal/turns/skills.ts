/** Skills as commands. OpenCode runs no skill by name, but a prompt can carry one. */
import type { Backend } from "@acp-lifetime/core"
import type * as Wire from "../transport/wire.ts"

/** A skill in the list of commands. */
export interface SkillCommand extends Backend.CommandInfo {
  readonly skillId: string
}

/** An agent offers these for the session's history unless its backend lists them, so a skill would take their place. */
const historyCommands = ["undo", "redo", "fork"]

/** A skill is named by its id, with `skill:` before it if a command has that name. */
export const skillCommands = (
  skills: ReadonlyArray<Wire.Skill>,
  commands: ReadonlyArray<Backend.CommandInfo>,
): ReadonlyArray<SkillCommand> => {
  const taken = new Set([...historyCommands, ...commands.map(({ name }) => name)])
  return skills.map(({ id, name: title, description = title }) => {
    // A command's name ends at the first space.
    let name = id.trim().replaceAll(/\s+/g, "-")
    while (taken.has(name)) name = `skill:${name}`
    taken.add(name)
    return { name, description, hint: "request (optional)", skillId: id }
  })
}
