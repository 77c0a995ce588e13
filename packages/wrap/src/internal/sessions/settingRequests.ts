/** The mode, model and options that a client has set in a session. They are stored, and set again at each opening. */
import { type Fields, listOf, stringAt } from "@acp-lifetime/shared/json"
import type { Setting } from "./note.ts"

/** The requests that change a setting, and the parameter that holds the value. */
const valueKeys: ReadonlyMap<string, string> = new Map([
  ["session/set_mode", "modeId"],
  ["session/set_model", "modelId"],
  ["session/set_config_option", "value"],
])

const valueKeyOf = ({ method }: Setting): string => valueKeys.get(method) ?? "value"

/** The setting that a request changes, if any. Its `_meta` is left out, since that may hold a secret. */
export const settingOf = (method: string, { sessionId: _, _meta, ...params }: Fields): Setting | undefined =>
  valueKeys.has(method) ? { method, params } : undefined

/** What a setting says of the session once it is made, in the form of an update. */
export const stateAfter = ({ params }: Setting): Fields => ({
  currentModeId: params.modeId,
  currentModelId: params.modelId,
})

const optionOf = ({ params }: Setting, { configOptions }: Fields): Fields | undefined =>
  listOf(configOptions).find(({ id }) => id === params.configId)

/** Whether the setting is of an option that the agent does not offer in this state. */
export const isWithdrawn = (setting: Setting, state: Fields): boolean =>
  setting.params.configId !== undefined && Array.isArray(state.configOptions) && !optionOf(setting, state)

/** An agent may offer its mode or model both as an option and through a method of its own. Both have one subject. */
export const subjectOf = (setting: Setting, state: Fields): string => {
  const configId = stringAt(setting.params, "configId")
  if (configId === undefined) return setting.method === "session/set_mode" ? "mode" : "model"
  const category = stringAt(optionOf(setting, state), "category")
  return category === "mode" || category === "model" ? category : configId
}

/** The setting as messages name it. */
export const describe = (setting: Setting, state: Fields): string =>
  `${subjectOf(setting, state)} ${JSON.stringify(setting.params[valueKeyOf(setting)])}`

/** The settings with a new one at their end, in place of the earlier one of its kind. */
export const withSetting = (settings: ReadonlyArray<Setting>, added: Setting): ReadonlyArray<Setting> => [
  ...settings.filter(({ method, params }) => method !== added.method || params.configId !== added.params.configId),
  added,
]

/** The setting as it is after the agent has reported this state, as when it leaves a plan mode by itself. */
export const following = (setting: Setting, state: Fields): Setting | undefined => {
  if (isWithdrawn(setting, state)) return undefined
  const key = valueKeyOf(setting)
  const reported = { modeId: state.currentModeId, modelId: state.currentModelId }[key]
  const value = reported ?? optionOf(setting, state)?.currentValue ?? setting.params[key]
  return value === setting.params[key] ? setting : { ...setting, params: { ...setting.params, [key]: value } }
}
