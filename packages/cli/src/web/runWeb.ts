/** Implements `acp-lifetime web`. Each function throws a message for the user. */
import { styleText } from "node:util"
import { parseListenAddress } from "@acp-lifetime/bridge/command/address"
import { findHost } from "@acp-lifetime/bridge/local/election"
import { prepareHostDirectory } from "@acp-lifetime/bridge/local/files"
import { reachHost } from "@acp-lifetime/bridge/local/reach"
import { isLoopback } from "@acp-lifetime/bridge/webSocket/loopback"
import { Pairings } from "@acp-lifetime/host"
import { formatMoment } from "@acp-lifetime/shared/describePause"
import { resolvePath } from "@acp-lifetime/shared/paths"
import * as Effect from "effect/Effect"
import { renderUnicodeCompact } from "uqr"
import type { Order } from "./order.ts"
import { browsersFile, onLoopback, rememberOff, type Setting } from "./setting.ts"

export interface WebFlags {
  readonly listen: string | undefined
  readonly publicUrl: string | undefined
  readonly tlsCert: string | undefined
  readonly tlsKey: string | undefined
  readonly insecure: boolean
  readonly list: boolean
  readonly revoke: string | undefined
  readonly off: boolean
}

/** It is `undefined` if no flag says where to serve. */
function settingOf({ listen, publicUrl, tlsCert, tlsKey, insecure }: WebFlags): Setting | undefined {
  if ((listen ?? publicUrl ?? tlsCert ?? tlsKey) === undefined && !insecure) return undefined
  if ((tlsCert === undefined) !== (tlsKey === undefined))
    throw new Error("Give both --tls-cert and --tls-key, or neither.")
  const address = listen === undefined ? undefined : parseListenAddress(listen)
  const tls =
    tlsCert !== undefined && tlsKey !== undefined ? { cert: resolvePath(tlsCert), key: resolvePath(tlsKey) } : undefined
  return { host: address?.hostname ?? onLoopback.host, port: address?.port, tls, insecure, publicUrl }
}

async function send(order: Order, start: boolean): Promise<string | undefined> {
  const { socket, reply } = await reachHost((caller) => ({ _tag: "Web", caller, order }), { start })
  socket.destroy()
  return reply._tag === "Web" ? reply.link : undefined
}

/** A running host must do the work itself, since it has the sockets to cut. */
async function sendOrElse(order: Order, withoutHost: () => unknown): Promise<void> {
  const socket = await findHost(prepareHostDirectory())
  socket?.destroy()
  await (socket ? send(order, false) : withoutHost())
}

async function printLink(setting: Setting | undefined): Promise<void> {
  const link = await send({ _tag: "Link", setting }, true)
  if (link === undefined) throw new Error('The host gave no link. Run "acp-lifetime shutdown", and try again.')
  console.log(link)
  if (process.stdout.isTTY) {
    // The colours are fixed, because a camera needs dark marks on a light ground in any theme.
    const lines = renderUnicodeCompact(link, { border: 2 }).split("\n")
    console.log(`\n${lines.map((line) => styleText(["whiteBright", "bgBlack"], line)).join("\n")}\n`)
  }
  console.error("The link pairs one browser, within five minutes. That browser can then run commands as you.")
  if (isLoopback(new URL(link).hostname)) {
    console.error("It works on this computer only. For a phone, add --public-url with the address of your tunnel.")
  }
}

async function list(pairings: Pairings.Pairings): Promise<string> {
  const browsers = await Effect.runPromise(pairings.list)
  if (browsers.length === 0) return 'No browser is paired. "acp-lifetime web" prints a link.'
  return browsers.map(({ id, name, pairedAt }) => `${id}  ${name}, paired ${formatMoment(pairedAt)}`).join("\n")
}

async function revoke(pairings: Pairings.Pairings, typed: string): Promise<string> {
  const start = typed.trim().toLowerCase()
  if (start === "all") {
    await sendOrElse({ _tag: "Revoke" }, () => Effect.runPromise(pairings.revokeAll))
    return "No browser is paired any more."
  }
  const [browser, other] = (await Effect.runPromise(pairings.list)).filter(({ id }) => start && id.startsWith(start))
  if (!browser || other) {
    throw new Error(`--revoke takes "all", or the id of one browser. "acp-lifetime web --list" shows the ids.`)
  }
  await sendOrElse({ _tag: "Revoke", id: browser.id }, () => Effect.runPromise(pairings.revoke(browser.id)))
  return `Revoked ${browser.id}, ${browser.name}.`
}

export async function runWeb(flags: WebFlags): Promise<void> {
  const setting = settingOf(flags)
  if ([setting, flags.list, flags.revoke !== undefined, flags.off].filter(Boolean).length > 1) {
    throw new Error("--list, --revoke and --off each take no other flag.")
  }
  const pairings = Pairings.make(browsersFile())
  if (flags.list) return console.log(await list(pairings))
  if (flags.revoke !== undefined) return console.log(await revoke(pairings, flags.revoke))
  if (!flags.off) return printLink(setting)
  await sendOrElse({ _tag: "Off" }, rememberOff)
  console.log("The page is off. Its browsers stay paired until you revoke them.")
}
