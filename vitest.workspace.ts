/** Every test project. vitest 5 does not read this file by itself, so vitest.config.ts passes it on. */
export default ["packages/*"]
