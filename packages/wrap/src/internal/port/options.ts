/** The agent's settings as the port's options, for a host that speaks no ACP. */
import { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import { asBackendError } from "../process/connection.ts"
import { forward } from "../clients/forwardToAgent.ts"
import { at, type Fields, listOf, stringAt } from "@acp-lifetime/shared/json"
import { whyNotHeld } from "../sessions/levels.ts"
import type { Parts } from "../parts.ts"

/** An option, and the request that changes it. */
interface Setting {
  readonly option: Backend.SessionOption
  readonly requestFor: (value: string) => readonly [method: string, params: Fields]
}

const categories = ["model", "mode", "thought_level"] as const

const choicesOf = (list: unknown, key: string): Backend.SessionOption["choices"] =>
  listOf(list)
    .flatMap((each) => (each.options ? listOf(each.options) : [each]))
    .map((each) => ({ value: String(each[key]), name: String(each.name), description: stringAt(each, "description") }))

/** An agent that has config options lists its mode and model among them. An older one has a method for each. */
const settingsOf = (answer: Fields): ReadonlyArray<Setting> => {
  const selects = listOf(answer.configOptions).filter(({ type }) => type === "select")
  if (selects.length > 0) {
    return selects.map((each) => ({
      option: {
        id: String(each.id),
        name: String(each.name),
        description: stringAt(each, "description"),
        category: categories.find((category) => category === each.category),
        value: String(each.currentValue),
        choices: choicesOf(each.options, "value"),
      },
      requestFor: (value) => ["session/set_config_option", { configId: each.id, value }],
    }))
  }
  const older = [
    { id: "mode", name: "Mode", state: answer.modes, key: "id" },
    { id: "model", name: "Model", state: answer.models, key: "modelId" },
  ] as const
  return older.flatMap(({ id, name, state, key }): ReadonlyArray<Setting> => {
    const value = stringAt(state, `current${name}Id`)
    if (value === undefined) return []
    const option = { id, name, category: id, value, choices: choicesOf(at(state, `available${name}s`), key) }
    return [{ option, requestFor: (chosen) => [`session/set_${id}`, { [`${id}Id`]: chosen }] }]
  })
}

/** Builds the port's `BackendOptions`. */
export const make = (parts: Parts): Backend.BackendOptions["Service"] => {
  const { registry } = parts
  const read = (sessionId: string): Effect.Effect<ReadonlyArray<Setting>, Backend.BackendError> =>
    registry.get(sessionId).pipe(
      Effect.tap((wrapped) => Effect.mapError(registry.open(wrapped), asBackendError)),
      Effect.map(({ settings }) => settingsOf(settings.reported)),
    )
  const get = ({ id }: Backend.SessionInfo) => Effect.map(read(id), (all) => all.map(({ option }) => option))
  return {
    get,
    set: Effect.fnUntraced(function* (session, id, value) {
      const setting = (yield* read(session.id)).find(({ option }) => option.id === id)
      if (!setting?.option.choices.some((choice) => choice.value === value)) {
        return yield* new Backend.BackendError({ reason: "invalid", message: `The agent offers no ${id} "${value}".` })
      }
      if (setting.option.category === "mode") {
        const { allow } = (yield* registry.get(session.id)).session.info
        const message = whyNotHeld(allow, parts.launcher.latest()?.habits ?? {}, value)
        if (message !== undefined) return yield* new Backend.BackendError({ reason: "invalid", message })
      }
      const [method, params] = setting.requestFor(value)
      yield* Effect.mapError(forward(parts, method, { sessionId: session.id, ...params }), asBackendError)
      return yield* get(session)
    }),
  }
}
