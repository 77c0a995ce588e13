import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { join } from "node:path"
import { Inbox } from "@acp-lifetime/host"
import { describe, expect, it, onTestFinished, vi } from "@effect/vitest"
import { Effect, Layer, Logger, Stream } from "effect"
import { TestClock } from "effect/testing"
import { deliver, deliverNotices } from "../src/notify/deliver.ts"
import { notifierFor } from "../src/notify/notifier.ts"

const notice: Inbox.Notice = {
  event: "waiting",
  sessionId: "ses_1",
  title: '--help "$(touch pwned)"',
  directory: "/project",
  text: "<b>a</b> & C:\\new `touch pwned`",
}

/** `PATH` has only the test's own folder, so no test can reach a real desktop. */
function setUp() {
  const folder = mkdtempSync(join(tmpdir(), "notify-"))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  const logged: Array<string> = []
  const logger = Logger.layer([Logger.make(({ message }) => void logged.push(String(message)))])
  const env = (line?: string) => ({ PATH: folder, OUT: join(folder, "out"), ACP_LIFETIME_NOTIFY: line })
  return { folder, logged, logger, env, out: () => readFileSync(join(folder, "out"), "utf8") }
}
const eventually = (check: () => void) => Effect.promise(() => vi.waitFor(check, { timeout: 20_000, interval: 5 }))

describe.skipIf(process.platform === "win32")("a notice", () => {
  it.effect("reaches the user's command as JSON on stdin", () =>
    Effect.gen(function* () {
      const { env, out } = setUp()
      yield* deliver(notice, env('read -r line && printf %s "$line" > "$OUT"\r\n'))
      expect(JSON.parse(out())).toEqual(notice)
    }),
  )

  it.effect.runIf(process.platform === "linux")(
    "goes to the desktop as text, unless it is off or there is no program",
    () =>
      Effect.gen(function* () {
        const { folder, env, out, logged, logger } = setUp()
        yield* Effect.provide(deliver(notice, env()), logger)
        writeFileSync(join(folder, "notify-send"), '#!/bin/sh\nprintf "%s\\n" "$@" > "$OUT"', { mode: 0o755 })
        yield* deliver(notice, env(" OFF "))
        expect([existsSync(join(folder, "out")), logged]).toEqual([false, []])
        yield* deliver(notice, env(""))
        expect(out().split("\n").slice(1, -1)).toEqual([
          "--",
          `Waiting for you: ${notice.title}`,
          "&lt;b&gt;a&lt;/b&gt; &amp; C:\\\\new `touch pwned`",
        ])
      }),
  )

  it("is an argument of the script on macOS, and no part of it", () => {
    const { command, args = [] } = notifierFor(notice, {}, "darwin") ?? {}
    expect([command, ...args.slice(-3)]).toEqual(["osascript", "Waiting for you", notice.title, notice.text])
    expect(args.slice(0, -3).join()).not.toContain("pwned")
  })

  it.effect("whose command hangs or fails holds up no other, and is logged without the command's line", () => {
    const { env, out, logged, logger } = setUp()
    const lines: Record<string, string> = {
      hangs: '/bin/sleep 600 & echo $! > "$OUT"; wait # secret',
      fails: "echo No route >&2; exit 7 # secret",
    }
    const notices = Stream.fromIterable(Object.keys(lines).map((sessionId) => ({ ...notice, sessionId })))
    return Effect.gen(function* () {
      yield* deliverNotices((sessionId) => Effect.succeed(env(lines[sessionId])))
      yield* eventually(() => expect([logged.length, out().at(-1)]).toEqual([1, "\n"]))
      yield* TestClock.adjust("30 seconds")
      yield* eventually(() => expect(() => process.kill(Number(out()), 0)).toThrow(/ESRCH/))
      expect(logged).toEqual([
        'The notice "waiting" of fails was lost. The command in ACP_LIFETIME_NOTIFY ended with code 7. No route',
        'The notice "waiting" of hangs was lost. The command in ACP_LIFETIME_NOTIFY did not finish within 30 seconds, and was ended.',
      ])
    }).pipe(Effect.scoped, Effect.provide([logger, Layer.mock(Inbox.Inbox, { notices })]))
  })
})
