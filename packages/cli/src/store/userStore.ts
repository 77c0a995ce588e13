/** The store that all processes of one user share. */
import { storeDirectory } from "@acp-lifetime/bridge/local/files"
import { FileStore } from "@acp-lifetime/host"
import * as Effect from "effect/Effect"
import * as Layer from "effect/Layer"
import * as KeyValueStore from "effect/persistence/KeyValueStore"
import { historyDirectory } from "../wrap/historyDirectory.ts"
import { makeEarlierStores } from "./earlierStores.ts"

type Store = Layer.Layer<KeyValueStore.KeyValueStore>

const storeFor = (name: string): Effect.Effect<Store> =>
  Effect.suspend(() => {
    const { migrate, ownerOf, recordOf } = makeEarlierStores()
    return Effect.as(migrate, FileStore.layer(storeDirectory(), { name, otherOwner: ownerOf, otherRecord: recordOf }))
  })

/** A process whose work ends with it can do without a store. */
const ephemeralStore: Effect.Effect<Store> = Effect.matchEffect(historyDirectory, {
  onSuccess: () => storeFor("an --ephemeral process"),
  onFailure: ({ message }) =>
    Effect.as(
      Effect.logWarning(`${message} Until then, a restart leaves only what the agent stores itself.`),
      KeyValueStore.layerMemory,
    ),
})

/** It has what the first release stored too. Provide it beneath both the journal and the wrapped agents. */
export const userStore = (user: "host" | "ephemeral"): Store =>
  Layer.unwrap(user === "host" ? storeFor("the background host") : ephemeralStore)
