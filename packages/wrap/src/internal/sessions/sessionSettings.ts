/** Tracks one session's mode, model and options: what the agent reports, and what clients have set. */
import { type Fields, fieldsOf } from "@acp-lifetime/shared/json"
import type { Setting } from "./note.ts"
import { following, stateAfter, subjectOf, withSetting } from "./settingRequests.ts"

/** What the tracker needs from its session. `read` and `write` reach the settings that clients have made. */
export interface SettingsOwner {
  readonly read: () => ReadonlyArray<Setting> | undefined
  readonly write: (settings: ReadonlyArray<Setting> | undefined) => void
  readonly onReportedChange: () => void
}

/** The settings of one session. */
export class SessionSettings {
  readonly #owner: SettingsOwner
  #reported: Fields = {}
  #pending: ReadonlyArray<Setting> = []

  constructor(owner: SettingsOwner) {
    this.#owner = owner
  }

  /** The agent's answer when it opened the session, with the mode and options as they are now. */
  get reported(): Fields {
    return this.#reported
  }

  /** The clients' settings that the agent has not accepted since it opened the session. No prompt is sent while any is left. */
  get pending(): ReadonlyArray<Setting> {
    return this.#pending
  }

  /** Marks all the clients' settings as pending, because the agent is about to open the session again. */
  markAllPending(): void {
    this.#pending = this.#owner.read() ?? []
  }

  /** Takes the answer with which the agent has opened the session. */
  opened(answer: Fields): void {
    this.#reported = answer
  }

  /** Takes the answer with which the agent has accepted a pending setting. */
  accepted(setting: Setting, answer: Fields): void {
    this.#pending = this.#pending.filter((each) => each !== setting)
    this.report({ ...stateAfter(setting), ...answer })
  }

  /** Updates `reported` from the fields of an update, or of the answer to a request that has changed a setting. */
  report({ configOptions, currentModeId, currentModelId }: Fields): void {
    if ((configOptions ?? currentModeId ?? currentModelId) === undefined) return
    const { modes, models } = this.#reported
    this.#reported = {
      ...this.#reported,
      ...(configOptions !== undefined && { configOptions }),
      ...(currentModeId !== undefined && !!modes && { modes: { ...fieldsOf(modes), currentModeId } }),
      ...(currentModelId !== undefined && !!models && { models: { ...fieldsOf(models), currentModelId } }),
    }
    this.#owner.onReportedChange()
  }

  /** Keeps a setting that a client has made. It replaces any pending setting on the same subject. */
  keep(setting: Setting, answer: Fields): void {
    const subject = subjectOf(setting, this.#reported)
    this.drop(this.#pending.filter((each) => subjectOf(each, this.#reported) === subject))
    this.follow(answer)
    this.#owner.write(withSetting(this.#owner.read() ?? [], setting))
    this.report({ ...stateAfter(setting), ...answer })
  }

  drop(dropped: ReadonlyArray<Setting>): void {
    this.#pending = this.#pending.filter((each) => !dropped.includes(each))
    this.#owner.write(this.#owner.read()?.filter((each) => !dropped.includes(each)))
  }

  /** Changes the clients' settings to the values that the agent reports. Returns whether any has changed. */
  follow(state: Fields): boolean {
    const before = this.#owner.read() ?? []
    const after = before.flatMap((each) => (this.#pending.includes(each) ? each : (following(each, state) ?? [])))
    const kept = after.filter((each) => before.includes(each))
    if (kept.length === before.length) return false
    this.#owner.write([...kept, ...after.filter((each) => !before.includes(each))])
    return true
  }
}
