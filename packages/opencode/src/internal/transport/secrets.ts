/** Keeps keys and passwords out of messages. Providers echo a key that they reject. */

/** Anything shorter is a placeholder, such as `none`, and replacing it would garble the message. */
const shortest = 8

/** For keys that OpenCode holds without showing them to its clients. */
const looksLikeKey = /\b(?:sk-|gsk_|xai-|AIza|gh[opsu]_)[\w*-]{16,}|(?<=\bBearer )[\w.~+/=-]{16,}/g

/** The keys and passwords that this process has seen. */
export class Secrets {
  readonly #known = new Set<string>()

  add(secret: unknown): void {
    if (typeof secret === "string" && secret.length >= shortest) this.#known.add(secret)
  }

  redact(message: string): string {
    let text = message
    for (const secret of this.#known) text = text.replaceAll(secret, "[redacted]")
    return text.replace(looksLikeKey, "[redacted]")
  }
}
