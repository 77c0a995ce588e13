/** Does not compile unless the schemas in wire.ts agree with the types of OpenCode's client. It has no run-time part. */
import type * as Client from "@opencode/client/promise"
import type * as Schema from "effect/Schema"
import type * as Wire from "./wire.ts"

/** The path of each field in a type, such as `.time.busy`. A record with free keys has none. */
type Paths<A> =
  A extends ReadonlyArray<infer Item>
    ? Paths<Item>
    : A extends string | number
      ? never
      : string extends keyof A
        ? never
        : {
            [K in keyof A & string]-?: `.${K}${"" | (A[K] extends object | null | undefined ? Paths<A[K]> : "")}`
          }[keyof A & string]

/**
 * The schema must accept all that the server sends. That alone would pass an optional field with a wrong name, so the
 * result is the fields that the server never sends.
 */
type NeverSent<S extends Schema.Top, Sent extends S["Type"]> = Exclude<Paths<S["Type"]>, Paths<Sent>>

type None<Fields extends never> = Fields

/** Each entry is a type error if its schema names a field that the server never sends. */
export type Conformance = [
  None<NeverSent<typeof Wire.SessionData, Client.SessionInfo>>,
  None<NeverSent<typeof Wire.InboxItem, Exclude<Client.SessionInboxInfo, Client.SessionInboxMove>>>,
  None<NeverSent<typeof Wire.Message, Extract<Client.SessionMessageInfo, { type: Wire.Message["type"] }>>>,
  None<NeverSent<typeof Wire.Part, Client.SessionMessageAssistant["content"][number]>>,
  None<NeverSent<typeof Wire.Permission, Client.PermissionRequest>>,
  None<NeverSent<typeof Wire.Form, Client.FormInfo>>,
  None<NeverSent<typeof Wire.Model, Client.ModelInfo>>,
  None<NeverSent<typeof Wire.ModelRef, Client.ModelRef>>,
  None<NeverSent<typeof Wire.Agent, Client.AgentInfo>>,
  None<NeverSent<typeof Wire.Command, Client.CommandInfo>>,
  None<NeverSent<typeof Wire.Skill, Client.SkillInfo>>,
  None<NeverSent<typeof Wire.Shell, Client.ShellListOutput["data"][number]>>,
  None<NeverSent<typeof Wire.Job, Client.JobInfo>>,
  None<NeverSent<typeof Wire.FileChange, Client.FileDiffInfo>>,
  None<NeverSent<typeof Wire.FileEntry, Client.FileSystemEntry>>,
  None<NeverSent<typeof Wire.Cursor, (Client.SessionsResponse | Client.SessionMessagesResponse)["cursor"]>>,
  None<NeverSent<typeof Wire.Interrupted, Client.SessionInterruptResponse>>,
]
