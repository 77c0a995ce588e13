import { agentPackages } from "../../../scripts/install-agents.ts"
import { installCached } from "../../../scripts/install-cached.ts"
import { installOpenCode } from "../src/index.ts"

export async function setup(): Promise<void> {
  await Promise.all([installOpenCode(), ...Object.values(agentPackages).map(installCached)])
}
