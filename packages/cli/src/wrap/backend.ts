/** The backend of `acp-lifetime wrap`. */
import { AcpTranslation } from "@acp-lifetime/acp"
import { loginFlag } from "@acp-lifetime/bridge/command/arguments"
import { AcpBackend } from "@acp-lifetime/wrap"
import * as Layer from "effect/Layer"
import type { KeyValueStore } from "effect/persistence/KeyValueStore"
import { endStartUp } from "../process/startUp.ts"

export const wrappedBackend = (
  launch: AcpBackend.Options,
): Layer.Layer<AcpBackend.Services | AcpTranslation.AcpTranslation, never, KeyValueStore> =>
  Layer.merge(AcpBackend.layerDurable({ ...launch, loginFlag }), AcpTranslation.layer).pipe(Layer.tap(() => endStartUp))
