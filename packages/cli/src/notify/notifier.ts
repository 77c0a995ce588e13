/** Chooses the program that delivers a notice. The notice reaches it as data, and never as part of a line for a shell. */
import type { Inbox } from "@acp-lifetime/host"
import { safeLine } from "@acp-lifetime/shared/terminalText"

export type Variables = Readonly<Record<string, string | undefined>>

/** A program to run for one notice. */
export interface Notifier {
  /** What the log calls it. The user's own command may hold a secret. */
  readonly name: string
  readonly command: string
  readonly args: ReadonlyArray<string>
  readonly input: string
  /** True for a program that the user did not ask for, which a system may simply lack. */
  readonly isOptional: boolean
}

const variable = "ACP_LIFETIME_NOTIFY"

const headings: Readonly<Record<Inbox.Notice["event"], string>> = {
  waiting: "Waiting for you",
  done: "Done",
  failed: "Failed",
  paused: "Paused",
}

const appleScript = [
  "on run argv",
  "display notification (item 3 of argv) with title (item 1 of argv) subtitle (item 2 of argv)",
  "end run",
]

/** `notify-send` reads backslash escapes in a body, and the desktop then reads markup in it. */
const asPlainBody = (text: string): string =>
  text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;").replaceAll("\\", "\\\\")

function desktopNotifier({ event, title, text }: Inbox.Notice, platform: NodeJS.Platform): Notifier {
  const [command, ...args]: [string, ...Array<string>] =
    platform === "darwin"
      ? ["osascript", ...appleScript.flatMap((line) => ["-e", line]), headings[event], safeLine(title), safeLine(text)]
      : [
          "notify-send",
          "--app-name=acp-lifetime",
          "--",
          `${headings[event]}: ${safeLine(title)}`,
          asPlainBody(safeLine(text)),
        ]
  return { name: command, command, args, input: "", isOptional: true }
}

/** Gives `undefined` if the user has turned notices off. */
export function notifierFor(notice: Inbox.Notice, env: Variables, platform: NodeJS.Platform): Notifier | undefined {
  const line = env[variable]?.trim()
  if (!line) return desktopNotifier(notice, platform)
  if (line.toLowerCase() === "off") return undefined
  const input = `${JSON.stringify(notice)}\n`
  return { name: `The command in ${variable}`, command: "/bin/sh", args: ["-c", line], input, isOptional: false }
}
