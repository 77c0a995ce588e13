/** Reads lines from a terminal. Node's line editor keeps the text and the history, and the screen draws them. */
import { createInterface, type Key } from "node:readline"
import { Writable } from "node:stream"
import type { ReadStream } from "node:tty"

export interface Listener {
  /** A key has been pressed. */
  readonly onChange: () => void
  readonly onLine: (line: string) => void
  /** Ctrl-D on an empty line, or the end of the input. */
  readonly onEnd: () => void
}

export interface Keyboard {
  /** The line so far. */
  readonly typed: () => { readonly text: string; readonly cursor: number }
  /** Drops the line so far. */
  readonly clear: () => void
  readonly close: () => void
}

/** With `isPlain`, the terminal itself edits and echoes each line. */
export function openKeyboard(input: ReadStream, screen: NodeJS.WriteStream, isPlain: boolean, on: Listener): Keyboard {
  const output = new Writable({ write: (_chunk, _encoding, done) => done() })
  const editor = createInterface({ input, output, terminal: !isPlain, prompt: "" })
  /** The lines of a paste belong to one message, which is sent when the user presses Enter. */
  let pasted: Array<string> = []
  let isPasting = false
  const markPastes = (isOn: boolean): unknown => isPlain || screen.write(`\u001B[?2004${isOn ? "h" : "l"}`)
  const onKey = (_: unknown, key: Key | undefined): void => {
    if (key?.name?.startsWith("paste-")) isPasting = key.name === "paste-start"
    if (key?.ctrl && key.name === "u") pasted = []
    on.onChange()
  }

  markPastes(true)
  input.on("keypress", onKey)
  editor
    .on("line", (line) => {
      pasted.push(line)
      if (!isPasting) on.onLine(pasted.splice(0).join("\n"))
    })
    // In raw mode Ctrl-C is only a key.
    .on("SIGINT", () => process.emit("SIGINT"))
    .on("SIGCONT", () => editor.resume())
    .on("error", on.onEnd)
    .on("close", on.onEnd)

  return {
    typed: () => {
      const above = pasted.length > 0 ? `[${pasted.length} more lines] ` : ""
      return { text: above + (editor.line ?? ""), cursor: above.length + (editor.cursor ?? 0) }
    },
    clear: () => {
      pasted = []
      if (editor.line) for (const name of ["e", "u"]) editor.write(null, { ctrl: true, name })
    },
    close: () => {
      input.off("keypress", onKey)
      editor.off("close", on.onEnd).close()
      markPastes(false)
    },
  }
}
