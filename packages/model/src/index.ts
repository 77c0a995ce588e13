export * as CycleEngine from "./CycleEngine.ts"
export * as InProcessBackend from "./InProcessBackend.ts"
export * as LanguageModelStep from "./LanguageModelStep.ts"
