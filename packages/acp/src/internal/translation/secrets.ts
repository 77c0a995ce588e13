/** Tells from its words whether a question asks for a secret, which ACP forbids in a form. */
import type { SessionEvent } from "@acp-lifetime/core"

const anyOf = (...patterns: ReadonlyArray<string>): string => `(?:${patterns.join("|")})`

const secrets = anyOf(
  "pass ?(?:word|phrase|code)s?|passwd|pwd|secrets?|credentials?|otp|totp|mnemonic",
  "(?:your|the|a|card|sim) pin|^pin$|pin (?:code|number)",
  "(?:api|access|private|secret|signing|encryption|ssh|license|licence|recovery|master) ?keys?",
  // The singular "token" usually means a secret, and the plural usually means a model's tokens.
  "(?<!(?:per|each|next|stop|special|design|colou?r|theme|lexer|parser|max) )token",
  "(?:api|access|auth|bearer|refresh|session|github) ?tokens?",
  "(?:recovery|backup|verification|security|authentication|one time|2fa|mfa) codes?|(?:seed|recovery) (?:phrase|words)",
  "authenticator(?: app)? code|code (?:from|in|on) (?:your|the) (?:authenticator|phone|sms)|(?:your|github|gitlab) pat",
  "(?:number|date|digits|code) (?:on|of) (?:the back of )?your (?:card|visa|mastercard|amex)",
  "(?:credit|debit|payment|bank) ?cards?|card (?:number|no|details|expiry)|cvv|cvc|iban",
  "(?:bank account|account number|routing number|sort code|payment details|social security number|ssn)",
  "passwort|kennwort|mot de passe|contrasena|senha|wachtwoord|пароль",
)

/** After one of these words the secret is only a subject, as in "password hashing". */
const subjects = anyOf(
  "hash|polic|manager|management|storage|store|length|strength|format|field|input|form|reset|rotation|scan",
  "validat|handling|librar|provider|helper|limit|budget|count|usage|window|bucket|type|expir(?:ation|y) time|lifetime",
)

const secret = new RegExp(`(?<!\\p{L})${secrets}(?!\\p{L})(?! ${subjects})|密码|密碼|パスワード|비밀번호`, "u")
const demand = /\b(?:enter|paste|provide|type|give|share|supply|tell|what is|what s|your)\b/

/** Lower case, without accents, and with names such as `apiKey` and `GITHUB_TOKEN` split into their words. */
const wordsOf = (text: string): string =>
  text
    .normalize("NFKD")
    .replaceAll(/[\u0300-\u036f]/g, "")
    .normalize()
    .replaceAll(/(\p{Ll})(\p{Lu})/gu, "$1 $2")
    .replaceAll(/[^\p{L}\p{N}]+/gu, " ")
    .trim()
    .toLowerCase()

const matches = (pattern: RegExp, texts: ReadonlyArray<unknown>): boolean =>
  texts.some((text) => typeof text === "string" && pattern.test(wordsOf(text)))

/** The field as it may be shown. A choice that merely mentions a secret loses its free text, so none can be typed. */
const safeField = (title: string, field: SessionEvent.Field): SessionEvent.Field | undefined => {
  const { options = [] } = field
  const asked = [title, field.key, field.title, field.description, field.constraints?.format]
  const offered = options.flatMap(({ label, description }) => [label, description])
  if (field.type === "boolean" || !matches(secret, [...asked, ...offered])) return field
  const isDemanded = matches(secret, asked) && matches(demand, asked)
  return options.length > 1 && !isDemanded ? { ...field, custom: false } : undefined
}

/** The fields as they may be shown, or none if one of them asks for a secret. */
export const safeFields = ({ title, fields }: SessionEvent.Of<"QuestionAsked">): ReadonlyArray<SessionEvent.Field> => {
  const safe = fields.flatMap((field) => safeField(title, field) ?? [])
  return safe.length === fields.length ? safe : []
}
