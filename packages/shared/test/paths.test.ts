import { afterEach, beforeEach, expect, it, vi } from "vitest"
import { expandHome, resolvePath, stateDirectory } from "../src/paths.ts"

beforeEach(() => void vi.stubEnv("HOME", "/home/$&é"))
afterEach(() => void vi.unstubAllEnvs())

it("expands a tilde only where it stands for the user's home", () => {
  expect(["~", "~/a b", "~\\a"].map(expandHome)).toEqual(["/home/$&é", "/home/$&é/a b", "/home/$&é/a"])
  for (const path of ["~other/a", "a/~/b", "opencode"]) expect(expandHome(path)).toBe(path)
})

it("resolves a path with spaces around it", () => {
  expect([" ~/a ", " b "].map((typed) => resolvePath(typed, "/from"))).toEqual(["/home/$&é/a", "/from/b"])
})

it.each([
  [" ~/state ", "/xdg", "/home/$&é/state"],
  ["state", "/xdg", "/home/$&é/state"],
  [" ", "/xdg", "/xdg/acp-lifetime"],
  [undefined, "relative", expect.stringMatching(/^\/home\/\$&é\/(\.local\/state|Library.*)\/acp-lifetime$/)],
])("finds the state directory from %j and %j", (chosen, xdg, expected) => {
  vi.stubEnv("ACP_LIFETIME_STATE_DIR", chosen).stubEnv("XDG_STATE_HOME", xdg)
  expect(stateDirectory()).toEqual(expected)
})
