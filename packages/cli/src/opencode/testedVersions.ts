/** Compares an OpenCode version with the releases that acp-lifetime is tested on. */
import type { Finding } from "../doctor/report.ts"

/** The oldest and the newest release that the tests run on. */
export const tested = { oldest: "2.1.2", newest: "2.2.5" }

const compare = new Intl.Collator("en", { numeric: true }).compare

/** A note for `doctor` if the version is outside the tested range. A suffix such as `-beta.1` is not compared. */
export const noteIfUntested = (version: string): ReadonlyArray<Finding> => {
  const note = (text: string): ReadonlyArray<Finding> => [{ status: "note", subject: "version", text }]
  const range = `${tested.oldest} to ${tested.newest}`
  const release = /^v?(\d+\.\d+\.\d+)/.exec(version)?.[1]
  // OpenCode's development builds have no version number, or 0.0.0.
  if (release === undefined || release === "0.0.0")
    return note(`OpenCode ${version} is not a release. The tested releases are ${range}.`)
  if (compare(release, tested.oldest) < 0)
    return note(`OpenCode ${version} is older than the tested releases, ${range}. Upgrade OpenCode.`)
  if (compare(release, tested.newest) > 0)
    return note(
      `OpenCode ${version} is newer than the tested releases, ${range}. If something fails, upgrade acp-lifetime or install OpenCode ${tested.newest}.`,
    )
  return []
}
