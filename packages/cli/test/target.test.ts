import { describe, expect, it } from "@effect/vitest"
import * as Redacted from "effect/Redacted"
import * as Result from "effect/Result"
import { homedir } from "node:os"
import { join, resolve } from "node:path"
import { type Input, parseTarget } from "../src/opencode/target.ts"

const parse = (input: Input) => Result.getOrThrow(parseTarget(input))
const refusal = (input: Input) => Result.getOrThrow(Result.flip(parseTarget(input)))

const joined = (server: string, password?: string) => {
  const target = parse({ server, password: password === undefined ? undefined : Redacted.make(password) })
  if (target._tag !== "Joined") throw new Error(`Expected a joined server, not ${target._tag}`)
  return { url: target.endpoint.url, password: target.endpoint.password && Redacted.value(target.endpoint.password) }
}

describe("the server", () => {
  it("is private unless a flag says otherwise", () => {
    expect(parse({})).toEqual({ _tag: "Private", binary: "opencode" })
    expect(parse({ service: true })).toEqual({ _tag: "Service", binary: "opencode" })
  })

  it("cannot be chosen twice", () => {
    expect(refusal({ server: "localhost:1", service: true })).toContain("only one")
  })
})

describe("--server", () => {
  it.each([
    ["http://127.0.0.1:4096/", "http://127.0.0.1:4096"],
    ["  HTTP://127.0.0.1:4096\r\n", "http://127.0.0.1:4096"],
    ["localhost:4096", "http://localhost:4096"],
    ["[::1]:4096", "http://[::1]:4096"],
    ["4096", "http://127.0.0.1:4096"],
    [":4096", "http://127.0.0.1:4096"],
    ["https://localhost/my code//?token=x#top", "https://localhost/my%20code"],
  ])("reads %j", (typed, url) => {
    expect(joined(typed).url).toBe(url)
  })

  it("takes credentials out of the address, ahead of the variable", () => {
    expect(joined("opencode:s%C3%A9same@localhost:1", "other")).toEqual({
      url: "http://localhost:1",
      password: "sésame",
    })
  })

  it.each([
    "",
    "ftp://u:secret@localhost",
    "http://u:secret/x@localhost",
    "http://u:12/secret@localhost",
    "u:secret%@localhost",
  ])("refuses %j without repeating it", (server) => {
    expect(refusal({ server })).toContain("not an HTTP address")
    expect(refusal({ server })).not.toContain("secret")
  })

  it("drops a line ending from the password, and nothing else", () => {
    expect(joined("localhost", " a b \r\n").password).toBe(" a b ")
    expect(joined("localhost", "\n").password).toBeUndefined()
  })
})

describe("--opencode-bin", () => {
  it.each([
    [" opencode2 ", "opencode2"],
    ["./my tools/opencode", resolve("my tools", "opencode")],
    ["~/my tools/opencode", join(homedir(), "my tools", "opencode")],
  ])("reads %j", (binary, expected) => {
    expect(parse({ binary }).binary).toBe(expected)
  })

  it("must not be blank", () => {
    expect(refusal({ binary: " " })).toContain("is empty")
  })
})
