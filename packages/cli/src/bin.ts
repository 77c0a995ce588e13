#!/usr/bin/env node
import module from "node:module"

// The cache serves only modules that are loaded after this call. Node 20 has none.
module.enableCompileCache?.()
await import("./main.ts")
