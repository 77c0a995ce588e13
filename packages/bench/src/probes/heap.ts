/** Loaded into the agent with `--import`. On SIGUSR2 it collects garbage, and answers with the megabytes left. */
process.on("SIGUSR2", () => {
  gc?.()
  const { heapUsed, external } = process.memoryUsage()
  process.stdout.write(`${JSON.stringify({ id: "heap", result: (heapUsed + external) / 2 ** 20 })}\n`)
})
