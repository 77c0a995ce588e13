/** The parts of OpenCode's data that the backend reads. Other fields are ignored. conformance.ts checks them. */
import {
  Array,
  Boolean,
  Finite,
  Literal,
  Literals,
  NullOr,
  optional,
  Record,
  String,
  Struct,
  Union,
  Unknown,
} from "effect/Schema"

/** An object with any keys. */
export const Fields = Record(String, Unknown)
export type Fields = typeof Fields.Type

const Created = Struct({ created: Finite })

/** Where a session works. */
export const Location = Struct({ directory: String })

/** The tokens of a step, or the totals of a session. */
export const Tokens = Struct({
  input: Finite,
  output: Finite,
  reasoning: Finite,
  cache: Struct({ read: Finite, write: Finite }),
})

/** An error of a step, a tool or a cycle. */
export const Problem = Struct({
  type: String,
  message: String,
  status: optional(Finite),
  response: optional(Struct({ body: String })),
  retryAfterMs: optional(Finite),
})

/** Names a model. A variant is a level of effort. */
export const ModelRef = Struct({ id: String, providerID: String, variant: optional(String) })
export type ModelRef = typeof ModelRef.Type

/** One file's change, as a unified diff. */
export const FileChange = Struct({ file: String, patch: String, status: optional(String) })
export type FileChange = typeof FileChange.Type

/** A session, without its messages. */
export const SessionData = Struct({
  id: String,
  parentID: optional(String),
  title: optional(String),
  agent: optional(String),
  model: optional(ModelRef),
  cost: Finite,
  tokens: optional(Tokens),
  /** OpenCode 2.1 has no `busy`. */
  time: Struct({ created: Finite, updated: Finite, busy: optional(Finite), idle: optional(Finite) }),
  location: Location,
  metadata: optional(Fields),
  permissions: optional(Array(Struct({ action: String, resource: String, effect: String }))),
  revert: optional(Struct({ messageID: String, files: optional(Array(FileChange)) })),
})
export type SessionData = typeof SessionData.Type

/** A file of a prompt. `data` is Base64, and `mime` is what the server took the bytes to be. */
export const Attachment = Struct({
  data: String,
  mime: String,
  name: optional(String),
  description: optional(String),
  source: Struct({ type: String, uri: optional(String) }),
})

/** The content of an input. */
export const Payload = Struct({
  text: optional(String),
  description: optional(String),
  files: optional(Array(Attachment)),
  metadata: optional(Fields),
  agents: optional(Unknown),
  skills: optional(Unknown),
})
export type Payload = typeof Payload.Type

/** An input that has not been delivered yet. */
export const InboxItem = Struct({ id: String, type: String, time: Created, payload: Payload, delivery: String })
export type InboxItem = typeof InboxItem.Type

/** The texts and files of a tool's result. */
export const ToolContent = Array(
  Struct({
    type: String,
    text: optional(String),
    uri: optional(String),
    mime: optional(String),
    name: optional(NullOr(String)),
  }),
)

/** A text, a thought or a tool call in a step's message. */
export const Part = Union([
  Struct({
    type: Literals(["text", "reasoning"]),
    text: String,
    time: optional(Struct({ completed: optional(Finite) })),
  }),
  Struct({
    type: Literal("tool"),
    id: String,
    name: String,
    state: Struct({
      status: String,
      input: Union([String, Fields]),
      content: optional(ToolContent),
      metadata: optional(Fields),
      error: optional(Problem),
    }),
  }),
])

/** The stored message of one step. */
export const Assistant = Struct({
  type: Literal("assistant"),
  id: String,
  time: Struct({ created: Finite, streamed: optional(Finite), completed: optional(Finite) }),
  /**
   * The parts are checked one by one, so that an unknown kind of part is skipped without losing the rest of the
   * message.
   */
  content: Array(Unknown),
  /** The state of the project's files before and after the step, and those that differ. */
  snapshot: optional(Struct({ start: optional(String), end: optional(String), files: optional(Array(String)) })),
  tokens: optional(Tokens),
  cost: optional(Finite),
  error: optional(Problem),
  retry: optional(Struct({ attempt: Finite, at: Finite, error: Problem })),
})
export type Assistant = typeof Assistant.Type

/** The kinds of stored message that the backend reads. An `idle` message ends a cycle. */
export const Message = Union([
  Struct({ type: Literals(["user", "synthetic"]), id: String, time: Created, ...Payload.fields }),
  Assistant,
  Struct({
    type: Literal("compaction"),
    id: String,
    time: Created,
    status: String,
    reason: Literals(["auto", "manual"]),
    summary: optional(String),
    tokens: optional(Tokens),
    cost: optional(Finite),
    error: optional(Problem),
  }),
  Struct({
    type: Literal("location-switched"),
    id: String,
    time: Created,
    location: Location,
    previous: optional(NullOr(Struct({ location: Location }))),
  }),
  Struct({ type: Literal("idle"), id: String, time: Created, outcome: String, error: optional(Problem) }),
])
export type Message = typeof Message.Type

/** An open permission request. */
export const Permission = Struct({
  id: String,
  sessionID: String,
  action: String,
  resources: Array(String),
  /** The patterns that the answer `always` stores for the project. */
  save: optional(Array(String)),
  /** The reason that a plugin gives for asking. */
  message: optional(String),
  metadata: optional(Fields),
  source: optional(Struct({ messageID: optional(String), id: optional(String) })),
})

/** An open question. */
export const Form = Struct({
  id: String,
  sessionID: String,
  title: String,
  metadata: optional(Fields),
  fields: Array(Fields),
})

/** A model that a directory offers. */
export const Model = Struct({
  id: String,
  providerID: String,
  name: String,
  enabled: optional(Boolean),
  variants: Array(Struct({ id: String })),
  limit: Struct({ context: Finite }),
  /** The prices of tokens, for each size of context. */
  cost: optional(Array(Struct({ input: Finite, output: Finite }))),
  settings: optional(Fields),
})
export type Model = typeof Model.Type

/** An agent that a directory offers. Editors call the primary ones modes. */
export const Agent = Struct({
  id: String,
  name: String,
  description: optional(String),
  mode: String,
  hidden: Boolean,
  model: optional(ModelRef),
})
export type Agent = typeof Agent.Type

/** A command that a directory offers. */
export const Command = Struct({ name: String, description: optional(String) })

/** A skill that a directory offers. */
export const Skill = Struct({ id: String, name: String, description: optional(String) })
export type Skill = typeof Skill.Type

/** A running shell. Its metadata names the session that started it. */
export const Shell = Struct({
  id: String,
  command: optional(String),
  cwd: optional(String),
  status: optional(String),
  exit: optional(NullOr(Finite)),
  metadata: optional(Fields),
})

/** A background job. Its kind is `shell`, `subagent`, `image`, `video`, `codemode` or one that a later OpenCode adds. */
export const Job = Struct({ id: String, sessionID: String, kind: String, status: String })
export type Job = typeof Job.Type

/** An entry of a folder. */
export const FileEntry = Struct({ path: String })

/** Leads to the next page of a list. */
export const Cursor = Struct({ next: optional(NullOr(String)) })

/** Whether an interrupt found a running cycle. */
export const Interrupted = Struct({ interrupted: Boolean })
