/**
 * All that is particular to an editor, in one table. Each habit was observed in the real program, and
 * docs/reference/agents.md says what users notice of it. A client that is not in the table has none of them.
 */
import type * as Acp from "@agentclientprotocol/sdk/unstable"

/** The behaviors of an editor that the agent works around. "It" in each field means the editor. */
export interface Editor {
  /** It ignores `messageId`, and joins neighbouring messages of one role with nothing between them. */
  readonly joinsMessages?: boolean
  /** A turn without text leaves its user guessing, and CodeCompanion even loses the message that follows one. */
  readonly needsText?: boolean
  /** It takes every location of a tool call for a file, and so misreads the directory in which a command runs. */
  readonly expectsFileLocations?: boolean
  /** It sends a command as soon as it is picked from the menu, unless the command has a hint. */
  readonly sendsPickedCommand?: boolean
  /** It drops a command list that it handles before it has built the session's view, and then refuses every command. */
  readonly dropsEarlyCommands?: boolean
  /** It sends `session/close` when it only drops a view, as on New Thread, so its user does not mean a stop. */
  readonly closesDroppedViews?: boolean
  /** It shows each option of a permission request under its own name, so the options can be a question's choices. */
  readonly namesOptions?: boolean
  /**
   * It binds one key to each kind of permission option, under its own label. If several options have one kind, the key
   * picks the last.
   */
  readonly bindsOptionsByKind?: boolean
  /** It sends context as text blocks of their own. The last block is what the user typed. */
  readonly sendsContextAsText?: boolean
  /** It sends a cancelled message again, before the next one. */
  readonly resendsCancelled?: boolean
  /** It neither shows nor answers a request that comes while no prompt is open. */
  readonly ignoresIdleRequests?: boolean
}

/** The keys are `clientInfo.name` in lower case. */
const table = new Map<string | undefined, Editor>([
  [
    "zed",
    {
      joinsMessages: true,
      needsText: true,
      expectsFileLocations: true,
      sendsPickedCommand: true,
      dropsEarlyCommands: true,
      closesDroppedViews: true,
      namesOptions: true,
    },
  ],
  [
    "codecompanion.nvim",
    {
      joinsMessages: true,
      needsText: true,
      expectsFileLocations: true,
      bindsOptionsByKind: true,
      sendsContextAsText: true,
      resendsCancelled: true,
      ignoresIdleRequests: true,
    },
  ],
])

/** The habits of the client that introduced itself with this `clientInfo`. */
export const editorOf = (clientInfo: Acp.Implementation | undefined): Editor =>
  table.get(clientInfo?.name.toLowerCase()) ?? {}

/** Whether the client shows a shell's output as a terminal, as Zed does. Zed hides the text of such a call. */
export const hasTerminals = (capabilities: Acp.ClientCapabilities): boolean =>
  capabilities._meta?.terminal_output === true
