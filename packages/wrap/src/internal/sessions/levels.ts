/** Holds an agent to a session's level of `allow`. The agent is kept in a mode that asks, and allowed requests are answered for the user. */
import type { Backend } from "@acp-lifetime/core"
import { type Action, isAllowed } from "@acp-lifetime/shared/allowed"
import { type Fields, listOf, stringAt } from "@acp-lifetime/shared/json"
import type { Habits } from "../process/habits.ts"

/** Whether the level needs the agent to ask before it acts. */
export const needsAsking = (allow: Backend.Allow | undefined): boolean => allow === "read" || allow === "edit"

/** The mode in the state that an agent reports. */
export const modeIn = (reported: Fields): string | undefined =>
  stringAt(
    listOf(reported.configOptions).find(({ category }) => category === "mode"),
    "currentValue",
  ) ?? stringAt(reported, "modes", "currentModeId")

/** The reason for which an agent without `askingModes` is refused a level. */
export const noAskingMode = (allow: Backend.Allow | undefined): string =>
  `This agent cannot be held to allow "${allow}", because it has no mode that is known to ask before it acts.`

/** A sentence for the user, if the agent would do more in this mode than the level allows. */
export const whyNotHeld = (
  allow: Backend.Allow | undefined,
  { askingModes }: Habits,
  mode: string | undefined,
): string | undefined => {
  if (!needsAsking(allow)) return undefined
  if (!askingModes) return noAskingMode(allow)
  if (mode !== undefined && askingModes.includes(mode)) return undefined
  return `This agent cannot be held to allow "${allow}" in the mode "${mode}". Choose the mode "${askingModes[0]}".`
}

const kinds = new Map<unknown, Action["kind"]>([
  ["read", "read"],
  ["search", "read"],
  ["think", "read"],
  ["edit", "edit"],
  ["delete", "edit"],
  ["move", "edit"],
])

/** The response to a permission request that the session's level allows. `call` is the tool call that asks. */
export const allowingResponse = (
  { allow, directory }: Backend.SessionInfo,
  { options }: Fields,
  call: Fields,
): Fields | undefined => {
  const once = listOf(options).find(({ kind }) => kind === "allow_once")
  if (allow === undefined || !once) return undefined
  const paths = [...listOf(call.locations), ...listOf(call.content)].flatMap((each) => stringAt(each, "path") ?? [])
  return isAllowed(allow, directory, { kind: kinds.get(call.kind) ?? "other", paths })
    ? { outcome: { outcome: "selected", optionId: once.optionId } }
    : undefined
}
