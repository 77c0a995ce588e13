/** Opens the page on the real OpenCode with a scripted model, in a sandbox that is removed at the end. */
import { spawn } from "node:child_process"
import { once } from "node:events"
import { join } from "node:path"
import { setTimeout } from "node:timers/promises"
import * as E2e from "@acp-lifetime/e2e"

const cart = `export function total(items, discount) {
  const sum = items.reduce((sum, item) => sum + item.price, 0)
  return sum - sum * discount
}
`
const fix = {
  path: "src/cart.js",
  oldString: "  return sum - sum * discount",
  newString: "  const cents = Math.round(sum * 100)\n  return Math.round(cents * (1 - discount)) / 100",
}
const colours = ["Teal", "Amber"].map((label) => ({ label, description: `${label} links and buttons` }))

/** Streams a text word by word. */
const slowly = (text: string, millis: number): Array<E2e.Step> =>
  text.split(/(?<= )/).flatMap((word, index) => {
    const hold = new E2e.Latch()
    void setTimeout(index * millis, undefined, { ref: false }).then(() => hold.open())
    return [{ hold }, word]
  })

const jobs: ReadonlyArray<{ project: string; title: string; prompt: string; replies: () => ReadonlyArray<E2e.Reply> }> =
  [
    {
      project: "shop",
      title: "Explain the checkout",
      prompt: "How does the checkout compute a total?",
      replies: () => [
        { tool: "read", input: { path: "src/cart.js" } },
        "`total` works in two steps:\n\n1. It **adds up** the prices.\n2. It takes off the discount.\n\n| Sum | Discount | Total |\n|--:|--:|--:|\n| 20.00 | 10% | 18.00 |\n| 19.99 | 15% | 16.9915 |\n\nThe second row shows that it never rounds.",
      ],
    },
    {
      project: "blog",
      title: "Restyle the blog",
      prompt: "Give the blog a new accent colour.",
      replies: () => [
        {
          tool: "question",
          input: { questions: [{ header: "Accent", question: "Which colour do you prefer?", options: colours }] },
        },
      ],
    },
    {
      project: "blog",
      title: "Proofread the archive",
      prompt: "Proofread every post in the archive.",
      replies: () => [
        slowly(Array.from({ length: 150 }, (_, post) => `- Post ${post + 1} reads well.\n`).join(""), 700),
      ],
    },
    {
      project: "shop",
      title: "Fix rounding in the cart",
      prompt: "A discount sometimes leaves a fraction of a cent. Fix it.",
      replies: () => [
        ["I will look at how the total is computed.", { tool: "read", input: { path: "src/cart.js" } }],
        { tool: "shell", input: { command: "node -p '19.99 * 0.85'" } },
        [
          "That gives `16.9915`, since `total` **never rounds**. Working in whole cents fixes it.",
          { tool: "edit", input: fix },
        ],
        slowly("The total is now rounded to a whole cent, so 19.99 less 15% is **16.99**.", 60),
      ],
    },
  ]

await using model = await E2e.startModel()
await using sandbox = await E2e.createSandbox({
  model,
  permissions: [{ action: "edit", resource: "*", effect: "ask" }],
})
await Promise.all([sandbox.write("../shop/src/cart.js", cart), sandbox.write("../blog/README.md", "# Blog\n")])
const interrupted = Promise.race([once(process, "SIGINT"), once(process, "SIGTERM")])

const otherwise = (): E2e.Reply => slowly("This demo's model is a script, so this is its only other reply.", 60)
model.script(otherwise, { marker: "" })
for (const { title, prompt, replies } of jobs) {
  model.script((_, index) => replies()[index] ?? otherwise(), { marker: prompt })
  model.script(() => title, { when: ({ body, last }) => !body.tools?.length && last.includes(prompt) })
}

try {
  console.error("Starting four sessions on OpenCode, with a scripted model…")
  for (const { project, prompt } of jobs)
    await E2e.inSandbox(sandbox, ["run", "--detach", prompt], join(sandbox.root, project))
  console.log(await E2e.inSandbox(sandbox, ["web", "--listen", "0"]))
  console.error("Open that link if no browser has opened. Ctrl-C ends the demo.")
  if (process.stdout.isTTY) {
    const link = await E2e.inSandbox(sandbox, ["web"])
    const opener = spawn(process.platform === "darwin" ? "open" : "xdg-open", [link], {
      stdio: "ignore",
      detached: true,
    })
    opener.on("error", () => {}).unref()
  }
  await interrupted
} finally {
  await E2e.inSandbox(sandbox, ["shutdown", "--force"])
}
