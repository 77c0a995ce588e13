/**
 * What the page keeps in the browser. `localStorage` belongs to one origin, whereas a cookie would be sent to every port of
 * the host's name. Where storage is full or forbidden, a value lasts as long as the tab.
 */
const unsaved = new Map<string, string | undefined>()

export function load(key: string): string | undefined {
  try {
    return unsaved.has(key) ? unsaved.get(key) : (localStorage.getItem(key) ?? undefined)
  } catch {
    return undefined
  }
}

/** `undefined` removes the value. */
export function save(key: string, value: string | undefined): void {
  try {
    if (value === undefined) localStorage.removeItem(key)
    else localStorage.setItem(key, value)
    unsaved.delete(key)
  } catch {
    unsaved.set(key, value)
  }
}
