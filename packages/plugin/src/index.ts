export * as LifetimePlugin from "./LifetimePlugin.ts"
export { withLifetime } from "./LifetimePlugin.ts"
