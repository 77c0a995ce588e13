/** What the host remembers of the page, so that it serves it at the same address after each start. */
import { existsSync, readFileSync } from "node:fs"
import { join } from "node:path"
import { stateDirectory } from "@acp-lifetime/shared/paths"
import { writePrivateJson } from "@acp-lifetime/shared/privateFile"
import * as Schema from "effect/Schema"

/** Where the page is served. `tls` has the absolute paths of the two files, which are read at each start. */
export const Setting = Schema.Struct({
  host: Schema.String,
  /** If it is absent, the host takes the port that it had before. */
  port: Schema.optional(Schema.Int),
  tls: Schema.optional(Schema.Struct({ cert: Schema.String, key: Schema.String })),
  insecure: Schema.Boolean,
  publicUrl: Schema.optional(Schema.String),
})
export type Setting = typeof Setting.Type

export const onLoopback: Setting = { host: "127.0.0.1", insecure: false }

const Stored = Schema.Struct({ version: Schema.Literal(1), isOn: Schema.Boolean, setting: Setting })
type Stored = typeof Stored.Type

const settingFile = (): string => join(stateDirectory(), "web", "setting.json")
export const browsersFile = (): string => join(stateDirectory(), "web", "browsers.json")

/** A file that cannot be decoded leaves the page off, until `web` replaces it. */
export function readSetting(file: string = settingFile()): Stored {
  const stored =
    existsSync(file) && Schema.decodeUnknownOption(Schema.fromJsonString(Stored))(readFileSync(file, "utf8"))
  return stored && stored._tag === "Some" ? stored.value : { version: 1, isOn: false, setting: onLoopback }
}

export const rememberOn = (setting: Setting): void =>
  writePrivateJson(settingFile(), { version: 1, isOn: true, setting })

/** Only the port is kept, so that a later `web` with no flags serves on loopback alone. */
export const rememberOff = (): void =>
  writePrivateJson(settingFile(), {
    version: 1,
    isOn: false,
    setting: { ...onLoopback, port: readSetting().setting.port },
  })
