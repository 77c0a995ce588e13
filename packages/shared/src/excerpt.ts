const excerptLength = 60

/** The start of a text, on one line, for use in a message. It ends in an ellipsis if the text is longer. */
export const excerpt = (text: string): string => {
  const line = text.trim().replaceAll(/\s+/g, " ")
  const start = Array.from(line.slice(0, 2 * excerptLength))
    .slice(0, excerptLength)
    .join("")
  return start.length < line.length ? `${start}…` : start
}
