/** The parts of `OpenCodeServer` that the command also uses to join a server and to examine one. This is not published. */
export { type Binary, binaryVersion, cannotRun } from "./internal/launcher/binary.ts"
export { companion } from "./internal/launcher/companion.ts"
export { agentOptions } from "./internal/launcher/httpClient.ts"
export { keepRunning, restartSchedule } from "./internal/launcher/keepRunning.ts"
export { privateServer } from "./internal/launcher/privateServer.ts"
export { authorize, errorCode, probe } from "./internal/launcher/probe.ts"
