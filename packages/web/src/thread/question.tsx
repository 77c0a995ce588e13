/** A question as a form. */
import type { Answer } from "acp-lifetime/client"
import type { VNode } from "preact"
import { useState } from "preact/hooks"
import { ErrorLine } from "../parts.tsx"
import type { Question } from "./types.ts"

type Field = Question["fields"][number]

const yesOrNo = [
  { value: "true", label: "Yes" },
  { value: "false", label: "No" },
]

const titleOf = (field: Field): string => field.title ?? field.key
const isNumeric = ({ type }: Field): boolean => type === "number" || type === "integer"

function FieldView({ field, index }: { readonly field: Field; readonly index: number }): VNode {
  const { type, description, custom, constraints = {} } = field
  const options: NonNullable<Field["options"]> = type === "boolean" ? yesOrNo : (field.options ?? [])
  const defaults = [constraints.default ?? []].flat().map(String)
  const limit = (name: string): number | undefined =>
    typeof constraints[name] === "number" ? constraints[name] : undefined
  const typed = {
    name: `typed-${index}`,
    "aria-label": options.length > 0 ? `${titleOf(field)}: your own answer` : titleOf(field),
    placeholder: options.length > 0 ? "Or type your own answer" : undefined,
    defaultValue: options.length > 0 ? undefined : defaults[0],
    autocomplete: "off",
  }
  return (
    <fieldset>
      <legend>
        {titleOf(field)} {description && <span>{description}</span>}
      </legend>
      {options.map((option) => (
        <label class="option">
          <input
            type={type === "multiselect" ? "checkbox" : "radio"}
            name={`chosen-${index}`}
            value={option.value}
            defaultChecked={defaults.includes(option.value)}
          />
          <span>
            {option.label} {option.description && <small>{option.description}</small>}
          </span>
        </label>
      ))}
      {(options.length === 0 || custom) &&
        (isNumeric(field) ? (
          <input
            {...typed}
            type="number"
            step={type === "integer" ? 1 : "any"}
            min={limit("minimum")}
            max={limit("maximum")}
          />
        ) : (
          <input {...typed} type="text" minLength={limit("minLength")} maxLength={limit("maxLength")} />
        ))}
    </fieldset>
  )
}

/** A typed answer replaces a single choice, and is added to several. An empty field gives `undefined`. */
function valueOf(field: Field, index: number, form: FormData): unknown {
  const texts = (name: string): Array<string> =>
    form.getAll(`${name}-${index}`).filter((value) => typeof value === "string")
  const given = [...texts("chosen"), ...texts("typed").flatMap((text) => text.trim() || [])]
  const last = given.at(-1)
  if (last === undefined) return undefined
  if (field.type === "multiselect") return given
  return field.type === "boolean" ? last === "true" : isNumeric(field) ? Number(last) : last
}

export function QuestionView({
  request,
  answer,
}: {
  readonly request: Question
  readonly answer: (answer: Answer) => void
}): VNode {
  const { title, fields } = request
  const [error, setError] = useState<string>()
  function reply(event: SubmitEvent): void {
    event.preventDefault()
    const form = new FormData(event.currentTarget as HTMLFormElement)
    const values = fields.map((field, index) => [field.key, valueOf(field, index, form)] as const)
    const missing = fields.find(({ required }, index) => required && values[index]?.[1] === undefined)
    setError(missing && `"${titleOf(missing)}" needs an answer.`)
    if (!missing)
      answer({ _tag: "Reply", values: Object.fromEntries(values.filter(([, value]) => value !== undefined)) })
  }
  return (
    <form onSubmit={reply}>
      <h2>{title}</h2>
      {fields.map((field, index) => (
        <FieldView field={field} index={index} />
      ))}
      {fields.length === 0 && <p>This question cannot be shown as a form. Dismiss it, and answer in a message.</p>}
      <ErrorLine error={error} />
      <div class="choices">
        {fields.length > 0 && <button class="primary">Answer</button>}
        <button type="button" onClick={() => answer({ _tag: "Dismiss" })}>
          Dismiss
        </button>
      </div>
    </form>
  )
}
