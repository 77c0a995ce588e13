import { installOpenCode } from "../src/index.ts"

export async function setup(): Promise<void> {
  await installOpenCode()
}
