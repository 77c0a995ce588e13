/** The rules of `TestClientV2`, for tests that apply them to the frames of another client. */
export type { Message } from "../src/internal/client/types.ts"
export { Checker } from "../src/internal/client/v2/checker.ts"
