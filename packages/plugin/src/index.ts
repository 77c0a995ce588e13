/** The kit for OpenCode plugins: an abort signal for executors, and an interrupt hook. */
export * as LifetimePlugin from "./LifetimePlugin.ts"
export { withLifetime } from "./LifetimePlugin.ts"
