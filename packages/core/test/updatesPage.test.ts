import { readFileSync } from "node:fs"
import { Turn } from "@acp-lifetime/core"
import { expect, it } from "@effect/vitest"

const page = readFileSync(new URL("../../../docs/reference/api.md", import.meta.url), "utf8")
const section = page.split(/^## /m).find((text) => text.startsWith("Updates")) ?? ""
/** Each item of the list begins with its kinds, as in "- `Remark { text }`, `CycleStarted`: …". */
const listed = Array.from(section.matchAll(/^- (.+?`):/gm)).flatMap(([, kinds = ""]) =>
  Array.from(kinds.matchAll(/`(\w+)(?: \{ (.+?) \})?`/g), ([, tag = "", fields]) => ({ tag, fields })),
)
const fieldsByTag = new Map<string, Array<string>>(
  Turn.Update.members.map(({ fields }) => [fields._tag.schema.literal, Object.keys(fields)]),
)

it("the API reference lists every kind of update, and no other", () => {
  expect(listed.map(({ tag }) => tag).toSorted()).toEqual([...fieldsByTag.keys()].toSorted())
})

it("each field that the API reference gives an update exists", () => {
  for (const { tag, fields } of listed)
    expect(fieldsByTag.get(tag), tag).toEqual(expect.arrayContaining(fields?.split(", ") ?? []))
})
