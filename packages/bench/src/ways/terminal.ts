/** The terminal. Each figure includes the start of the command. */
import { expectIn } from "../timing.ts"
import { allEndings, measureWay } from "./way.ts"

/** The exit code with which `wait` says that the session needs the user. */
const waiting = 4

export const terminal = measureWay("terminal", async (_, home) => async (subject, time) => {
  const { id, lastWords } = subject
  const say = (text: string) => home.command("send", id, text)
  let whole = ""
  await time("open", async () => (whole = await home.command("log", id)))
  expectIn(whole, ...allEndings(subject), lastWords)
  await time("end", async () => expectIn(await home.command("log", id, "--last", "10"), lastWords))
  await time("wait", async () => expectIn(await home.command("wait", id), lastWords))
  return {
    send: (text) => say(text),
    ended: async (words) => expectIn(await home.command("wait", id), words),
    steer: async (text) => expectIn(await home.command("send", "--steer", id, text), "running turn"),
    asked: () =>
      home.command("wait", id).then(
        () => Promise.reject(new Error("The turn ended with no request.")),
        (error: Error & { code?: number }) => (error.code === waiting ? undefined : Promise.reject(error)),
      ),
    allow: () => home.command("answer", id, "once"),
    stop: () => home.command("stop", id),
    fork: () => say("/fork"),
    undo: () => say("/undo"),
  }
})
