/** Makes a model's or a user's text safe to print in a terminal. This file must not import Effect. */

/** Control characters, which begin escape codes, and the characters that reorder the text around them. */
const unsafe = /[\p{Cc}\p{Bidi_Control}]/gu

/** The text without control and bidi characters. Line breaks stay, as line feeds, and so do tabs. */
export const safeText = (text: string): string =>
  text
    .toWellFormed()
    .replaceAll(/\r\n|[\u2028\u2029]/g, "\n")
    .replaceAll(unsafe, (character) => (character === "\n" || character === "\t" ? character : ""))

/** The text on one line, without control and bidi characters. */
export const safeLine = (text: string): string => safeText(text.replaceAll(/\s+/g, " ")).trim()
