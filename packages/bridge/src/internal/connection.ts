/** What a bridge needs from a transport. */

/** One ACP connection to a host. A message is one line of JSON, without its line end. */
export interface Connection {
  readonly send: (message: string) => void
  /** Asks the host to send no more until `resume`, because the editor is not reading. */
  readonly pause: () => void
  readonly resume: () => void
  /** Ends the connection, after handing over what has been sent. */
  readonly close: () => Promise<void>
  /** Something that the user should know about this host. It is shown in each session that the editor opens. */
  readonly notice?: string | undefined
}

/** How a connection has ended. */
export interface Ending {
  /** The cause, in words for the user. */
  readonly reason: string
  /** Whether to connect again at once. Otherwise the editor's open requests fail, and its next message connects. */
  readonly reconnect: boolean
  /** True if the host has sent all that it had. Otherwise each resumed thread says that something may be missing. */
  readonly isOrderly?: boolean | undefined
}

/** Where a connection delivers. */
export interface Receiver {
  readonly onMessage: (message: string) => void
  /** The connection is over for good. */
  readonly onEnd: (ending: Ending) => void
}

/** Opens a connection. The editor is shown the message of the error with which it rejects. */
export type Connect = (receiver: Receiver) => Promise<Connection>
