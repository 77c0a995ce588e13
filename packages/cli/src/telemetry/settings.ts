/**
 * Reads the `OTEL_*` variables by the rules of the OpenTelemetry specification. An empty variable counts as unset, letter
 * case does not matter in a name from a list, and an invalid value is ignored with a warning. An invalid endpoint, gRPC or an
 * exporter other than `otlp` turns its signal off. The variables for samplers and certificates are not read, so a private
 * certificate authority goes in Node's `NODE_EXTRA_CA_CERTS`.
 */

type Environment = Readonly<Record<string, string | undefined>>
type Signal = "TRACES" | "METRICS"
type Pairs = Readonly<Record<string, string>>

/** Where and how one signal is exported. Times are in milliseconds, and `Infinity` means no limit. */
export interface Exporter {
  readonly url: string
  readonly protocol: "http/protobuf" | "http/json"
  readonly headers: Pairs
  readonly compression: "gzip" | "none"
  /** The longest that one request may take. */
  readonly timeout: number
  /** The longest that the agent's exit waits for the last export. */
  readonly shutdownTimeout: number
  readonly exportInterval: number
}

/** A signal that is `undefined` is not exported. */
export interface Settings {
  readonly traces?: (Exporter & { readonly maxBatchSize: number }) | undefined
  readonly metrics?: (Exporter & { readonly temporality: "cumulative" | "delta" }) | undefined
  /** The attributes of the resource, its `service.name` among them. */
  readonly resource: Pairs
  /** Each names a variable but never its value, which may be a token. */
  readonly warnings: ReadonlyArray<string>
}

/** A kind of value. `parse` returns `undefined` for a text that is not of this kind. */
interface Kind<A> {
  readonly expected: string
  readonly parse: (text: string) => A | undefined
}

const oneOf = <const Name extends string>(...names: ReadonlyArray<Name>): Kind<Name> => ({
  expected: names.join(" or "),
  parse: (text) => names.find((name) => name === text.toLowerCase()),
})

/** The specification's largest integer, which is also the longest delay of Node's timers. */
const largestInteger = 2 ** 31 - 1

const integerFrom = (least: number): Kind<number> => ({
  expected: `a whole number from ${least}`,
  parse: (text) => (/^\d+$/.test(text) && Number(text) >= least ? Math.min(Number(text), largestInteger) : undefined),
})

const timeLimit: Kind<number> = {
  expected: "a whole number of milliseconds",
  parse: (text) => (/^0+$/.test(text) ? Infinity : integerFrom(1).parse(text)),
}

const listOf = (text: string): ReadonlyArray<string> => text.split(",").flatMap((item) => item.trim() || [])

/** Only the first `=` of a pair separates, since a value in Base64 may end with more. */
const parsePairs = (text: string): Pairs | undefined => {
  const pairs = listOf(text).map((item) => /^([^=]+)=(.*)$/s.exec(item)?.slice(1))
  if (!pairs.every((pair) => pair !== undefined)) return undefined
  try {
    return Object.fromEntries(pairs.map((pair) => pair.map((part) => decodeURIComponent(part.trim()))))
  } catch {
    return undefined
  }
}

const attributeList: Kind<Pairs> = {
  expected: "percent-encoded name=value pairs, separated by commas",
  parse: parsePairs,
}

const headerList: Kind<Pairs> = {
  expected: attributeList.expected,
  parse: (text) => {
    const pairs = parsePairs(text)
    const entries = Object.entries(pairs ?? {})
    if (!pairs || entries.some(([name, value]) => !/^[\w!#$%&'*+.^`|~-]+$/.test(name) || /(?!\t)\p{Cc}/u.test(value)))
      return undefined
    // Node sends each character of a header as one byte, so the value is given as the bytes of its UTF-8 form.
    return Object.fromEntries(entries.map(([name, value]) => [name, Buffer.from(value).toString("latin1")]))
  },
}

const exporterList: Kind<ReadonlyArray<string>> = {
  expected: "otlp or none",
  parse: (text) => {
    const names = listOf(text.toLowerCase())
    return names.some((name) => /^(otlp|none|console|logging|zipkin|prometheus|otlp\/stdout)$/.test(name))
      ? names
      : undefined
  },
}

/** The variables of a process, and the warnings that reading them has caused. */
class Variables {
  readonly warnings = new Set<string>()
  readonly #environment: Environment

  constructor(environment: Environment) {
    this.#environment = environment
  }

  text(name: string): string | undefined {
    return this.#environment[name]?.trim() || undefined
  }

  /** Returns the first valid value among these variables, with the name of its variable. */
  find<A>(kind: Kind<A>, ...names: ReadonlyArray<string>): { readonly name: string; readonly value: A } | undefined {
    for (const name of names) {
      const text = this.text(name)
      const value = text === undefined ? undefined : kind.parse(text)
      if (value !== undefined) return { name, value }
      if (text !== undefined) this.warnings.add(`${name} is ignored: it must be ${kind.expected}.`)
    }
    return undefined
  }

  read<A>(kind: Kind<A>, ...names: ReadonlyArray<string>): A | undefined {
    return this.find(kind, ...names)?.value
  }

  /** Warns that a signal is not exported. */
  turnOff(reason: string): undefined {
    this.warnings.add(`Telemetry is off: ${reason}`)
  }
}

/** The variable of an option for one signal, and then the general one. */
const namesOf = (signal: Signal, option: string): readonly [string, string] => [
  `OTEL_EXPORTER_OTLP_${signal}_${option}`,
  `OTEL_EXPORTER_OTLP_${option}`,
]

/** An invalid endpoint turns its signal off. Falling back would send the signal's headers to another receiver. */
const readUrl = (variables: Variables, signal: Signal): string | undefined => {
  const [own, general] = namesOf(signal, "ENDPOINT")
  const name = variables.text(own) === undefined ? general : own
  const url = URL.parse(variables.text(name) ?? "http://localhost:4318")
  if (!url || !/^https?:$/.test(url.protocol)) return variables.turnOff(`${name} must start with http:// or https://.`)
  if (name === general) url.pathname = `${url.pathname.replace(/\/$/, "")}/v1/${signal.toLowerCase()}`
  return url.href
}

/** The variables that give each signal's times, and the specification's default for the interval. */
const timing = {
  TRACES: { timeout: "OTEL_BSP_EXPORT_TIMEOUT", interval: "OTEL_BSP_SCHEDULE_DELAY", defaultInterval: 5000 },
  METRICS: { timeout: "OTEL_METRIC_EXPORT_TIMEOUT", interval: "OTEL_METRIC_EXPORT_INTERVAL", defaultInterval: 60_000 },
}

/** A signal is exported only if it has an endpoint or its exporter is named, so by default nothing is sent. */
const readExporter = (variables: Variables, signal: Signal): Exporter | undefined => {
  const hasEndpoint = namesOf(signal, "ENDPOINT").some((name) => variables.text(name) !== undefined)
  const exporters = variables.find(exporterList, `OTEL_${signal}_EXPORTER`)
  if (exporters ? exporters.value.includes("none") : !hasEndpoint) return undefined
  if (exporters && !exporters.value.includes("otlp"))
    return variables.turnOff(`${exporters.name} names no supported exporter. Use otlp or none.`)

  const url = readUrl(variables, signal)
  const protocol = variables.find(oneOf("http/protobuf", "http/json", "grpc"), ...namesOf(signal, "PROTOCOL"))
  if (protocol?.value === "grpc")
    return variables.turnOff(`${protocol.name} names gRPC, which is not supported. Use http/protobuf or http/json.`)
  if (url === undefined) return undefined

  const { timeout, interval, defaultInterval } = timing[signal]
  const requestTimeout = variables.read(timeLimit, ...namesOf(signal, "TIMEOUT"))
  const exportTimeout = variables.read(timeLimit, timeout)
  const limit = Math.min(requestTimeout ?? 10_000, exportTimeout ?? 30_000)
  return {
    url,
    protocol: protocol?.value ?? "http/protobuf",
    headers: variables.read(headerList, ...namesOf(signal, "HEADERS")) ?? {},
    compression: variables.read(oneOf("gzip", "none"), ...namesOf(signal, "COMPRESSION")) ?? "none",
    timeout: limit,
    // An editor waits while the agent exits, so the wait is short unless the user has chosen a time.
    shutdownTimeout: (requestTimeout ?? exportTimeout) === undefined ? 1000 : limit,
    exportInterval: variables.read(integerFrom(1), interval) ?? defaultInterval,
  }
}

/** `lowmemory` means `delta` for counters, and the agent's other metric is a gauge, which has no temporality. */
const readTemporality = (variables: Variables): "cumulative" | "delta" => {
  const name = "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE"
  const preference = variables.read(oneOf("cumulative", "delta", "lowmemory"), name) ?? "cumulative"
  return preference === "cumulative" ? preference : "delta"
}

/** Reads the settings of the agent with this version. It never throws. */
export const readSettings = (environment: Environment, version: string): Settings => {
  const variables = new Variables(environment)
  const isDisabled = variables.read(oneOf("true", "false"), "OTEL_SDK_DISABLED") === "true"
  const [traces, metrics] = isDisabled ? [] : [readExporter(variables, "TRACES"), readExporter(variables, "METRICS")]
  if (!traces && !metrics) return { resource: {}, warnings: [...variables.warnings] }
  const attributes = variables.read(attributeList, "OTEL_RESOURCE_ATTRIBUTES")
  return {
    traces: traces && {
      ...traces,
      maxBatchSize: variables.read(integerFrom(1), "OTEL_BSP_MAX_EXPORT_BATCH_SIZE") ?? 512,
    },
    metrics: metrics && { ...metrics, temporality: readTemporality(variables) },
    resource: {
      "service.version": version,
      ...attributes,
      "service.name": variables.text("OTEL_SERVICE_NAME") ?? (attributes?.["service.name"] || "acp-lifetime"),
    },
    warnings: [...variables.warnings],
  }
}
