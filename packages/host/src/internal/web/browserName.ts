/** Names a browser for the list of those that are paired. The name is made of these words only, never of the header's. */

/** Each user agent also names the browsers that it descends from, so the first match counts. */
const browsers = { Edge: /Edg/, Firefox: /Firefox|FxiOS/, Chrome: /Chrom|CriOS/, Safari: /Safari/ }
const systems = { iPhone: /iPhone/, iPad: /iPad/, Android: /Android/, macOS: /Mac/, Windows: /Windows/, Linux: /Linux/ }

export function browserName(userAgent = ""): string {
  const find = (names: Record<string, RegExp>): string | undefined =>
    Object.entries(names).find(([, pattern]) => pattern.test(userAgent))?.[0]
  const [browser = "A browser", system] = [find(browsers), find(systems)]
  return system ? `${browser} on ${system}` : browser
}
