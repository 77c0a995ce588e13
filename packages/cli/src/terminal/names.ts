/** Recognises the terminal's subcommands. A bridge loads this file, so it must stay small. */

export const terminalNames = ["run", "log", "send", "answer", "wait", "attach", "resume"] as const

export type Name = (typeof terminalNames)[number]

/** Whether a flag before any `--` is one that Effect's parser answers. */
export const asksForHelp = (args: ReadonlyArray<string>): boolean =>
  args.find((arg) => /^(--|-h|--help|-v|--version|--completions(=.*)?)$/.test(arg))?.match(/\w/) != null
