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
type Strays<S extends Schema.Top, Sent extends S["Type"]> = Exclude<Paths<S["Type"]>, Paths<Sent>>

type None<Fields extends never> = Fields

export type Conformance = [
  None<Strays<typeof Wire.Session, Client.SessionInfo>>,
  None<Strays<typeof Wire.InboxItem, Exclude<Client.SessionInboxInfo, Client.SessionInboxMove>>>,
  None<Strays<typeof Wire.Message, Extract<Client.SessionMessageInfo, { type: Wire.Message["type"] }>>>,
  None<Strays<typeof Wire.Part, Client.SessionMessageAssistant["content"][number]>>,
  None<Strays<typeof Wire.Permission, Client.PermissionRequest>>,
  None<Strays<typeof Wire.Form, Client.FormInfo>>,
  None<Strays<typeof Wire.Model, Client.ModelInfo>>,
  None<Strays<typeof Wire.ModelRef, Client.ModelRef>>,
  None<Strays<typeof Wire.Agent, Client.AgentInfo>>,
  None<Strays<typeof Wire.Command, Client.CommandInfo>>,
  None<Strays<typeof Wire.Skill, Client.SkillInfo>>,
  None<Strays<typeof Wire.Shell, Client.ShellListOutput["data"][number]>>,
  None<Strays<typeof Wire.FileChange, Client.FileDiffInfo>>,
  None<Strays<typeof Wire.FileEntry, Client.FileSystemEntry>>,
  None<Strays<typeof Wire.Cursor, (Client.SessionsResponse | Client.SessionMessagesResponse)["cursor"]>>,
  None<Strays<typeof Wire.Interrupted, Client.SessionInterruptResponse>>,
]
