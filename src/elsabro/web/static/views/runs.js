// The list of runs.

import { useState } from "../vendor/preact.js";
import { cost, plural, words } from "../lib/format.js";
import { html } from "../lib/html.js";
import { Status, When } from "../parts/basics.js";
import { Paged } from "../parts/paged.js";

const STATUSES = ["ACTIVE", "QUEUED", "PAUSED", "INTERRUPTED", "FAILED", "COMPLETE", "CANCELLED"];

export function Runs() {
  const [status, setStatus] = useState("");
  return html`<section class="stack">
    <div class="heading">
      <h1>Runs</h1>
      <select aria-label="Status" onChange=${(event) => setStatus(event.target.value)}>
        <option value="">Any status</option>
        ${STATUSES.map((name) => html`<option value=${name}>${words(name)}</option>`)}
      </select>
    </div>
    <${Paged}
      key=${status}
      path="runs"
      query=${{ status }}
      topic="runs"
      empty="There are no such runs."
      show=${(runs) => html`<${RunTable} runs=${runs} />`}
    />
  </section>`;
}

/** Names the parts of a run that failed, or were skipped or discarded. */
export function notDone(incomplete, most = 3) {
  const names = incomplete
    .filter(({ status }) => status !== "DEGRADED")
    .map(({ node, item, status }) => `${node}${item === null ? "" : ` (${item})`} ${status.toLowerCase()}`);
  const more = names.length > most ? ` and ${names.length - most} more` : "";
  return names.length > 0 && `Not done: ${names.slice(0, most).join(", ")}${more}`;
}

function remark({ interrupts, error, reason, degraded, incomplete, workspace: { branch } }) {
  if (interrupts.length) return `Waits for ${plural(interrupts.length, "answer")}`;
  const fallback = degraded.length > 0 && `Finished by a fallback: ${degraded.join(", ")}`;
  return error?.message ?? reason ?? (notDone(incomplete) || fallback || (branch && `On the branch ${branch}`));
}

export const RunTable = ({ runs }) =>
  html`<ul class="card rows">
    ${runs.map(
      (run) =>
        html`<li key=${run.id}>
          <a class="row run-row" href="#/runs/${run.id}">
            <${Status} of=${run.status} />
            <span class="what clip"
              ><strong>${run.title}</strong> <span class="dim">${remark(run)}</span></span
            >
            <code class="plain dim">${run.id}</code>
            <span class="figure">${cost(run.usage)}</span>
            <span class="figure dim"><${When} at=${run.createdAt} /></span>
          </a>
        </li>`,
    )}
  </ul>`;
