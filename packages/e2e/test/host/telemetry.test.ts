import { text } from "node:stream/consumers"
import { expect, it } from "vitest"
import { wrapped } from "../../src/index.ts"
import { eventually, listen } from "../cliSupport.ts"
import { startWorld } from "../wrap/support.ts"

it("sends each project's spans and metrics to that project's collector alone", async () => {
  const world = await startWorld()
  const received: Record<string, string> = {}
  await using receiver = await listen((request, response) => {
    void text(request).then((body) => {
      received[request.url!] = (received[request.url!] ?? "") + body
      response.end("{}")
    })
  })
  const open = async (collector?: string) => {
    const launch = wrapped(world.launchOf(world.agent.command()), [])
    const variables = collector && {
      OTEL_EXPORTER_OTLP_ENDPOINT: `${receiver.url}/${collector}`,
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
      OTEL_BSP_SCHEDULE_DELAY: "100",
      OTEL_METRIC_EXPORT_INTERVAL: "100",
    }
    const editor = world.editorOn({ ...launch, env: { ...launch.env, ...variables } })
    await editor.initialize()
    return { editor, id: (await editor.newSession()).sessionId }
  }
  const [shop, blog, silent] = [await open("shop"), await open("blog"), await open()]
  await world.turn(silent.editor, silent.id, "Hello")
  const stopped = blog.editor.prompt(blog.id, "Hello")
  const prompt = await world.agent.nextPrompt()
  blog.editor.cancel(blog.id)
  await expect.poll(() => world.agent.all("session/cancel"), eventually).toHaveLength(1)
  prompt.end()
  await stopped
  await world.turn(shop.editor, shop.id, "Hello")

  await expect
    .poll(() => received, eventually)
    .toMatchObject({
      "/shop/v1/traces": expect.stringContaining(`"${shop.id}"`),
      "/blog/v1/traces": expect.stringContaining(`"${blog.id}"`),
      "/shop/v1/metrics": expect.stringContaining('"completed"'),
      "/blog/v1/metrics": expect.stringContaining('"stopped"'),
    })
  for (const { id } of [blog, silent]) expect(received["/shop/v1/traces"]).not.toContain(`"${id}"`)
  for (const { id } of [shop, silent]) expect(received["/blog/v1/traces"]).not.toContain(`"${id}"`)
  expect(received["/shop/v1/metrics"]).not.toContain('"stopped"')
  expect(received["/blog/v1/metrics"]).not.toContain('"completed"')
})
