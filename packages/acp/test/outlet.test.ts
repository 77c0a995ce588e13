import * as Acp from "@agentclientprotocol/sdk/unstable"
import { expect, test } from "vitest"
import { Outlet } from "../src/internal/transport/outlet.ts"

const connectTo = (write) => Acp.agent().connect({ readable: new ReadableStream(), writable: new Outlet(write) })

test("the SDK sends the next message only once the write before it has returned", async () => {
  const written = []
  const [began, room] = [Promise.withResolvers(), Promise.withResolvers()]
  const { client } = connectTo(({ method }) => {
    written.push(method)
    began.resolve()
    return room.promise
  })
  const sent = Promise.all([client.notify("_first", {}), client.notify("_second", {})])
  await began.promise
  await new Promise(setImmediate)
  expect(written).toEqual(["_first"])
  room.resolve()
  await sent
  expect(written).toEqual(["_first", "_second"])
})

test("a write that fails closes the SDK's connection", async () => {
  const connection = connectTo(() => Promise.reject(new Error("The pipe is closed.")))
  await expect(connection.client.notify("_first", {})).rejects.toThrow("The pipe is closed.")
  expect(connection.signal.aborted).toBe(true)
})
