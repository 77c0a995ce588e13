/** Text such as a model writes: Markdown, code and several scripts. The same seed gives the same text. */
const pieces = [
  "The parser reads each line once, and keeps **only** what the next step needs. ",
  "Die Größe der Übergabe hängt vom `Puffer` ab. ",
  "この関数は入力を検証してから結果を返します。",
  "\n\n- Check the limit\n- Run the tests again ✅\n\n",
  "Проверка прошла, но один тест всё ещё медленный. ",
  '\n\n```ts\nconst total = rows.map((row) => row["size"]).reduce(add, 0)\n```\n\n',
  "A timeout of thirty seconds was too short for the slowest of the three machines. ",
]

export function prose(seed: number, length: number): string {
  let text = `${seed}: `
  for (let state = seed + 1; text.length < length;) {
    state = (state * 48_271) % 2_147_483_647
    text += pieces[state % pieces.length]
  }
  return text
}
