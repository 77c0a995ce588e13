/** A session's model, effort and mode, named as stock `opencode acp` names them, and what its model can hold. */
import type { Backend } from "@acp-lifetime/core"
import * as Effect from "effect/Effect"
import type { Api } from "../transport/api.ts"
import type { Tracker } from "../events/tracker.ts"
import type { Catalog, Choices } from "./catalog.ts"
import { type Call, refuse } from "../transport/http.ts"
import type * as Wire from "../transport/wire.ts"

type Selection = Pick<Wire.SessionData, "model" | "agent">

const keyOf = (model: Wire.ModelRef): string => `${model.providerID}/${model.id}`

const modesOf = ({ agents }: Choices): ReadonlyArray<Wire.Agent> =>
  agents.filter(({ hidden, mode }) => !hidden && mode !== "subagent")

const modeOf = (choices: Choices, { agent }: Selection): string | undefined => agent ?? modesOf(choices)[0]?.id

/** The model that the next step would call. */
const modelOf = (choices: Choices, selection: Selection): Wire.ModelRef | undefined => {
  const mode = modeOf(choices, selection)
  return selection.model ?? choices.agents.find(({ id }) => id === mode)?.model ?? choices.defaultModel
}

const find = ({ models }: Choices, key: string): Wire.Model | undefined => models.find((model) => keyOf(model) === key)

const effortsOf = (model: Wire.Model | undefined): ReadonlyArray<string> =>
  model === undefined || model.variants.length === 0
    ? []
    : [...new Set([...model.variants.map(({ id }) => id), "default"])]

const titleCase = (id: string): string =>
  id
    .split(/[_-]/)
    .map((word) => word.charAt(0).toUpperCase() + word.slice(1))
    .join(" ")

const describe = (choices: Choices, selection: Selection): ReadonlyArray<Backend.SessionOption> => {
  const options: Array<Backend.SessionOption> = []
  const model = modelOf(choices, selection)
  if (model !== undefined) {
    const models = choices.models
      .filter(({ enabled }) => enabled !== false)
      .map((each) => ({ value: keyOf(each), name: `${each.providerID}/${each.name}` }))
      .toSorted((a, b) => a.name.localeCompare(b.name, "en"))
    options.push({ id: "model", name: "Model", category: "model", value: keyOf(model), choices: models })
    const efforts = effortsOf(find(choices, keyOf(model)))
    if (efforts.length > 0) {
      options.push({
        id: "effort",
        name: "Effort",
        description: "Available effort levels for this model",
        category: "thought_level",
        value: efforts.find((effort) => effort === model.variant) ?? "default",
        choices: efforts.map((value) => ({ value, name: titleCase(value) })),
      })
    }
  }
  const mode = modeOf(choices, selection)
  if (mode !== undefined) {
    const modes = modesOf(choices).map(({ id, name, description }) => ({ value: id, name, description }))
    options.push({ id: "mode", name: "Session Mode", category: "mode", value: mode, choices: modes })
  }
  return options
}

const withEffort = (model: Wire.Model | undefined, effort: string): Wire.ModelRef | undefined => {
  if (model === undefined || !effortsOf(model).includes(effort)) return undefined
  const variant = model.variants.find(({ id }) => id === effort)?.id
  return { providerID: model.providerID, id: model.id, variant }
}

/** `value` is `provider/id` or `provider/id/effort`, and the id may itself hold a slash. */
const chooseModel = (
  choices: Choices,
  current: Wire.ModelRef | undefined,
  value: string,
): Wire.ModelRef | undefined => {
  const exact = find(choices, value)
  if (exact !== undefined) {
    return current !== undefined && keyOf(current) === value ? current : { providerID: exact.providerID, id: exact.id }
  }
  const slash = value.lastIndexOf("/")
  return withEffort(find(choices, value.slice(0, slash)), value.slice(slash + 1))
}

const read = (api: Api, catalog: Catalog, session: Backend.SessionInfo): Call<[Choices, Wire.SessionData]> =>
  Effect.all([catalog.choices(session.directory), api.session(session.id)], { concurrency: 2 })

/** Builds the port's `BackendOptions`. */
export const makeOptions = (
  api: Api,
  catalog: Catalog,
  { selections }: Tracker,
): Backend.BackendOptions["Service"] => ({
  // After a gap in the stream every open session asks, so what is known of a session is not read again.
  get: (session) =>
    Effect.zipWith(
      catalog.choices(session.directory),
      Effect.suspend(() => {
        const known = selections.get(session.id)
        return known ? Effect.succeed(known) : api.session(session.id)
      }),
      describe,
      { concurrent: true },
    ),

  // The login has just happened in another process, so the event that reports it may still be on its way.
  hasModel: (directory) =>
    catalog.invalidate(directory).pipe(
      Effect.andThen(catalog.choices(directory)),
      Effect.map(({ models }) => models.some(({ enabled }) => enabled !== false)),
    ),

  set: Effect.fnUntraced(function* (session, id, value) {
    selections.delete(session.id)
    const [choices, stored] = yield* read(api, catalog, session)
    if (id === "mode") {
      if (!modesOf(choices).some((mode) => mode.id === value))
        return yield* refuse("invalid", `mode not found: ${value}`)
      yield* api.act("POST", session.id, ["agent"], { body: { agent: value }, repeatable: true })
      return describe(choices, { ...stored, agent: value })
    }
    if (id !== "model" && id !== "effort") return yield* refuse("invalid", `unknown config option: ${id}`)
    const current = modelOf(choices, stored)
    const model =
      id === "model"
        ? chooseModel(choices, current, value)
        : withEffort(current && find(choices, keyOf(current)), value)
    if (model === undefined) return yield* refuse("invalid", `${id} not found: ${value}`)
    yield* api.act("POST", session.id, ["model"], { body: { model }, repeatable: true })
    return describe(choices, { ...stored, model })
  }),
})

/** The catalog's entry for the model that the next step would call. */
export const listedModel = (choices: Choices, selection: Selection): Wire.Model | undefined => {
  const model = modelOf(choices, selection)
  return model && find(choices, keyOf(model))
}
