/** Starts a session in a project that the host knows. */
import type { Client } from "acp-lifetime/client"
import type { VNode } from "preact"
import { useState } from "preact/hooks"
import { useAction, useWatch } from "./hooks.ts"
import { sendDraft, useDraft, writeDraft } from "./host/drafts.ts"
import { MessageBox } from "./messageBox.tsx"
import { Blank, ErrorLine, Failure, Loading, ViewHeader } from "./parts.tsx"
import { newHref, threadHref } from "./route.ts"
import { agentName, baseName } from "./text/names.ts"

type Project = Awaited<ReturnType<Client["projects"]>>[number]

const place = "new"

async function start(client: Client, { agent, directory }: Project, text: string): Promise<void> {
  const session = await client.create({ agent, directory })
  // From here on the text is the session's draft. If it cannot be sent, the user finds it in the thread.
  writeDraft(session.id, { text })
  writeDraft(place, { text: "" })
  if (text.trim() !== "") await sendDraft(session, "send").catch(() => {})
  if (location.hash === newHref) location.replace(threadHref(session.id))
}

function Form({ client, projects }: { readonly client: Client; readonly projects: ReadonlyArray<Project> }): VNode {
  const [chosen, setChosen] = useState(projects[0])
  const { text } = useDraft(place)
  const { run, isBusy, error } = useAction()
  return (
    <div class="scrolling">
      <form
        class="column new"
        onSubmit={(event) => {
          event.preventDefault()
          if (chosen) run(() => start(client, chosen, text))
        }}
      >
        <fieldset>
          <legend>Project</legend>
          {projects.map((project) => (
            <label class="option">
              <input type="radio" name="project" checked={project === chosen} onChange={() => setChosen(project)} />
              <span>
                {baseName(project.directory)} · {agentName(project.agent)} <small>{project.directory}</small>
              </span>
            </label>
          ))}
        </fieldset>
        <div class="composer">
          <MessageBox place={place} label="First message" placeholder="What should the agent do?" isLocked={isBusy} />
        </div>
        <ErrorLine error={error} />
        <button class="primary" aria-disabled={isBusy}>
          {isBusy ? "Starting…" : "Start"}
        </button>
      </form>
    </div>
  )
}

export function NewSession({ client }: { readonly client: Client }): VNode {
  const {
    value: projects,
    error,
    retry,
  } = useWatch(async function* () {
    yield await client.projects()
  }, [])
  return (
    <div class="view">
      <ViewHeader title="New session" />
      {error !== undefined ? (
        <Failure title="The projects cannot be listed" error={error} retry={retry} />
      ) : projects === undefined ? (
        <Loading>Loading the projects…</Loading>
      ) : projects.length === 0 ? (
        <Blank title="The host knows no project yet">
          <p>
            It learns of one when you start a session there, from your editor or with <code>acp-lifetime run</code>.
          </p>
          <button onClick={retry}>Look again</button>
        </Blank>
      ) : (
        <Form client={client} projects={projects} />
      )}
    </div>
  )
}
