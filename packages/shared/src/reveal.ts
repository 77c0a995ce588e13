/** Shows text that a user is asked to approve, so that no part of it can hide or pass for something else. */

/** Controls, marks of direction, characters with no width, and every space but the plain one. */
const hidden = /(?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]/gu

const codeOf = (character: string): string =>
  `<U+${(character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0")}>`

/**
 * Writes each invisible character as its code, such as `<U+202E>`. A run of blanks that could push other text out of sight
 * is written as its length. Single line breaks and tabs stay.
 */
export const reveal = (text: string): string =>
  text
    .replaceAll(hidden, codeOf)
    .replaceAll(/[ \t]{40,}|\t{10,}/g, (run) => `<${run.length} blanks>`)
    .replaceAll(/\n(?:[ \t]*\n){3,}/g, (run) => `\n<${run.split("\n").length - 2} empty lines>\n`)
