import { agentPackages } from "../../../scripts/installAgents.ts"
import { installCached } from "../../../scripts/installCached.ts"
import { installOpenCode } from "../src/index.ts"

export async function setup(): Promise<void> {
  await Promise.all([installOpenCode(), ...Object.values(agentPackages).map(installCached)])
}
