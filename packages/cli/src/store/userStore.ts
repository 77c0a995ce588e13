/** The store that all processes of one user share. */
import { storeDirectory } from "@acp-lifetime/bridge/local/files"
import { FileStore } from "@acp-lifetime/host"
import type * as Layer from "effect/Layer"
import type { KeyValueStore } from "effect/persistence/KeyValueStore"

export const userStore = (_user: "host" | "ephemeral"): Layer.Layer<KeyValueStore> => FileStore.layer(storeDirectory())
