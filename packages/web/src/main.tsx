/** The page's entry. It reaches its host through `acp-lifetime/client` alone. */
import { render } from "preact"
import { App } from "./app.tsx"

render(<App />, document.body)
