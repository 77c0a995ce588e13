/** The flags, arguments and examples of the terminal's subcommands. Parsing, `--help` and completions all read this table. */
import type { Name } from "./names.ts"

export interface FlagSyntax {
  readonly description: string
  /** Names the flag's value in the help. A flag without it is a switch. */
  readonly value?: string
  readonly choices?: ReadonlyArray<string>
  readonly repeats?: true
  readonly short?: string
}

export interface Syntax {
  readonly description: string
  /** The first argument is required, and the second takes all further words. */
  readonly arguments: Readonly<Record<string, string>>
  readonly flags: Readonly<Record<string, FlagSyntax>>
  /** Each is a description, and what follows the subcommand's name. */
  readonly examples: readonly [Example, ...Array<Example>]
}

type Example = readonly [description: string, line: string]

const SESSION = "An id that ps lists, or its start"
const json = { description: "Print one JSON object, with sessionId, outcome, reply, usage and cost" }

export const slashCommands =
  "Slash commands: /status, /stop, /steer, /bg, /loop, /goal, /budget, /undo, /redo, /fork, and the agent's own"

const exitCodes =
  "Exit codes: 0 done, 1 failed, 2 wrong usage, 3 a cap or a usage limit, 4 it needs you or was refused, 130 cancelled"

/** What the help of some subcommands says after their description. */
export const notes: Readonly<Record<string, ReadonlyArray<string>>> = {
  run: [slashCommands, exitCodes],
  send: [slashCommands],
  wait: [exitCodes],
  attach: [slashCommands],
}

export const syntax = {
  run: {
    description: "Run a prompt in a new session, and print the reply",
    arguments: {
      PROMPT: "A prompt or a slash command, in quotes, or - to read stdin",
      AGENT: "After --: an ACP agent's program and its arguments. The default is OpenCode",
    },
    flags: {
      allow: {
        value: "LEVEL",
        choices: ["read", "edit", "all"],
        description: "What needs no asking. Without it, the agent's own settings decide",
      },
      budget: {
        value: "AMOUNT",
        repeats: true,
        description: `A cap, as in '$1', 10m or "200k tokens". Repeat it for each unit`,
      },
      until: { value: "COMMAND", description: "Run this after each round, and go on until it passes" },
      "max-rounds": { value: "N", description: "With --until: how many rounds may fail (default 10)" },
      detach: { description: "Print the session's id and return, while the work goes on" },
      cwd: { value: "FOLDER", description: "Where to work, instead of the current folder" },
      model: { value: "MODEL", description: "The model, as the agent names it" },
      json,
      ephemeral: { description: "Use no host: the work ends with this command" },
      "opencode-bin": { value: "PATH", description: "The OpenCode binary, instead of the opencode on PATH" },
      server: { value: "URL", description: "Join a running OpenCode server, with its password in OPENCODE_PASSWORD" },
      service: { description: "Join OpenCode's background service, and start it if it is not running" },
    },
    examples: [
      ["Ask OpenCode", '"What does this project do?"'],
      [
        "Have Codex edit files until the tests pass",
        `--allow edit --budget '500k tokens' --budget 10m --until 'npm test' "Make the tests pass" -- codex-acp`,
      ],
      ["Start a loop, and walk away", '--detach "/loop 10m check the build"'],
    ],
  },
  log: {
    description: "Print a session",
    arguments: { SESSION },
    flags: {
      follow: { short: "f", description: "Begin with the last 10 turns, and go on printing until Ctrl-C" },
      last: { value: "N", description: "Print only the last N turns" },
    },
    examples: [["Watch a session", "--follow 4f2a"]],
  },
  send: {
    description: "Add a message or a slash command to a session",
    arguments: { SESSION, MESSAGE: "The text, or - to read stdin" },
    flags: { steer: { description: "Add it to the running turn, instead of the queue" } },
    examples: [
      ["Queue a prompt", '4f2a "Now update the docs"'],
      ["Correct the running turn", '--steer 4f2a "Use pnpm"'],
      ["See what runs, and what it has cost", "4f2a /status"],
    ],
  },
  answer: {
    description: "Answer a session's permission request or question",
    arguments: {
      SESSION,
      ANSWER: "once, always, session, reject or continue. For a question, its value, or KEY=VALUE for each field",
    },
    flags: { request: { value: "TAG", description: "Which request, if several are open" } },
    examples: [
      ["Allow it this time", "4f2a once"],
      ["See what is asked", "4f2a"],
      ["Answer a question with two fields", "4f2a colour=red size=2"],
    ],
  },
  wait: {
    description: "Wait until a session is at rest or needs you, and print its reply",
    arguments: { SESSION },
    flags: { json },
    examples: [["Go on once the work is done", "4f2a && git push"]],
  },
  attach: {
    description: "Follow, prompt and answer a session by keyboard. Leaving stops nothing",
    arguments: { SESSION },
    flags: {},
    examples: [["Take up a session", "4f2a"]],
  },
  resume: {
    description: "Make a paused session try again now",
    arguments: { SESSION },
    flags: {},
    examples: [["Go on after a usage limit", "4f2a"]],
  },
} as const satisfies Record<Name, Syntax>

/** The flag that every subcommand takes. Only `run --ephemeral` has logs of its own. */
export const logLevelFlag = {
  value: "LEVEL",
  choices: ["all", "trace", "debug", "info", "warn", "warning", "error", "fatal", "none"],
  description: "The minimum level of logs",
} as const satisfies FlagSyntax

type ValueOf<F> = F extends { repeats: true }
  ? ReadonlyArray<string>
  : F extends { choices: ReadonlyArray<infer Choice> }
    ? Choice
    : F extends { value: string }
      ? string
      : boolean

/** A subcommand's command line, parsed. */
export interface Input<N extends Name> {
  readonly flags: { readonly [K in keyof (typeof syntax)[N]["flags"]]?: ValueOf<(typeof syntax)[N]["flags"][K]> } & {
    readonly "log-level"?: ValueOf<typeof logLevelFlag>
  }
  /** The first argument, and the words after it. */
  readonly first: string
  readonly rest: ReadonlyArray<string>
  /** The words after the `--` of `run`. */
  readonly agent: ReadonlyArray<string> | undefined
}
