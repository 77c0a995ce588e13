/** What is remembered of a running call's output, so that its result need not repeat what the client has. */
import { type Backend, Content } from "@acp-lifetime/core"
import * as Size from "../transport/frameSize.ts"
import type { OpenCall, Printed } from "./state.ts"

/** How much of the end of the output is remembered, in characters. */
const tailLength = 1024

/** What is remembered of a call's output after this further text. */
export const remember = ({ length, tail }: Printed = { length: 0, tail: "" }, text: string): Printed => ({
  length: length + text.length,
  tail: Size.tail(tail + text, tailLength),
})

/** The part of a result that the terminal lacks. The result of a long output may hold only its end. */
const unseen = (output: string, { length, tail }: Printed): string => {
  if (output.startsWith(tail, length - tail.length)) return output.slice(length)
  const overlap = output.lastIndexOf(tail)
  return overlap < 0 ? `\n[…]\n${output}` : output.slice(overlap + tail.length)
}

/** The output in a call's result that has not been shown while the call ran. */
export const restOf = ({ printed }: OpenCall, view: Backend.ToolView, error: string | undefined): string => {
  const output = view.shell?.output ?? (error === undefined ? Content.textOf(view.content) : "")
  return printed && output !== "" ? unseen(output, printed) : output
}
