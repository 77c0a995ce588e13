/** The addresses under which a browser may reach the page. A request for any other name may be DNS rebinding. */
import { X509Certificate } from "node:crypto"
import { networkInterfaces } from "node:os"
import * as Effect from "effect/Effect"
import { type Address, inUrl, ListenError, unencrypted } from "../socket/httpServer.ts"
import { isLoopback } from "@acp-lifetime/bridge/webSocket/loopback"

const loopbackNames = ["127.0.0.1", "localhost", "::1"]

/** The page needs an origin to itself, because every page of an origin can read the credential that a browser keeps. */
export function parsePublicUrl(typed: string, insecure: boolean): Effect.Effect<string, ListenError> {
  const text = typed.includes("://") ? typed.trim() : `https://${typed.trim()}`
  const url = URL.canParse(text) ? new URL(text) : undefined
  if (!url || !/^https?:$/.test(url.protocol) || url.href !== `${url.origin}/` || url.host.includes("*")) {
    const message = "The public URL must be like https://agents.example.com, with no path, query or password."
    return Effect.fail(new ListenError({ reason: "origin", message }))
  }
  const isSafe = url.protocol === "https:" || isLoopback(url.hostname) || insecure
  return isSafe ? Effect.succeed(url.origin) : Effect.fail(unencrypted(url.hostname))
}

const namesInCertificate = (cert: string): Array<string> =>
  Array.from(
    (new X509Certificate(cert).subjectAltName ?? "").matchAll(/(?:^|, )(?:DNS|IP Address):([\w.:-]+)(?=,|$)/g),
    (match) => match[1] ?? "",
  )

const interfaceAddresses = (): Array<string> =>
  Object.values(networkInterfaces())
    .flatMap((addresses) => addresses ?? [])
    .filter(({ internal, scopeid }) => !internal && !scopeid)
    .map(({ address }) => address)

function namesOf({ host, tls }: Address): Array<string> {
  const certified = tls ? namesInCertificate(tls.cert) : []
  if (isLoopback(host)) return [host, ...loopbackNames, ...certified]
  return [...certified, ...(host === "0.0.0.0" || host === "::" ? [...interfaceAddresses(), ...loopbackNames] : [host])]
}

/** The origins of a server that listens on this port. The first is the best one for a link. */
export const originsOf = (address: Address, port: number): Array<string> =>
  namesOf(address).map((name) => new URL(`${address.tls ? "https" : "http"}://${inUrl(name)}:${port}`).origin)

/** Whether a `Host` header names one of the origins. A proxy may add the default port to it. */
export const isKnownHost = (origins: ReadonlyArray<string>, header = ""): boolean =>
  origins.some((origin) => {
    const { protocol, host, port } = new URL(origin)
    return [host, `${host}${port ? "" : protocol === "https:" ? ":443" : ":80"}`].includes(header.toLowerCase())
  })
