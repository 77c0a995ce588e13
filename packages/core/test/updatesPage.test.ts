import { readFileSync } from "node:fs"
import { Turn } from "@acp-lifetime/core"
import { expect, it } from "@effect/vitest"

it("docs/updates.md lists every kind of update, and no other", () => {
  const page = readFileSync(new URL("../../../docs/updates.md", import.meta.url), "utf8")
  const table = page.slice(page.indexOf("## Every kind of update"))
  const listed = Array.from(table.matchAll(/^\| `(\w+)`/gm), ([, tag = ""]) => tag)
  expect(listed.toSorted()).toEqual(Turn.Update.members.map(({ fields }) => fields._tag.schema.literal).toSorted())
})
