// The timeline of checkpoints, of one run or of the whole project.

import { post } from "../lib/api.js";
import { words } from "../lib/format.js";
import { html } from "../lib/html.js";
import { When } from "../parts/basics.js";
import { Dialog, Labelled, Opens } from "../parts/dialog.js";
import { Paged } from "../parts/paged.js";

const OCCASIONS = {
  INIT: "Run started",
  PHASE_START: "Phase started",
  WAVE_COMPLETE: "Parallel work complete",
  FILE_MODIFY: "Files changed",
  AGENT_COMPLETE: "Agent finished",
  INTERVAL: "Timed save",
  INTERRUPT: "Run asked or stopped",
  MANUAL: "Saved on request",
  ROLLBACK: "Before a restore",
  UNMERGED: "Work that was not merged",
};

export const titleOf = ({ name, event }) => name ?? OCCASIONS[event] ?? words(event);

export function Checkpoints() {
  const save = (close) =>
    html`<${Dialog}
      title="Save a checkpoint"
      verb="Save"
      close=${close}
      submit=${({ name }) => post("checkpoints", { name: name || null })}
    >
      <p>It holds your checkout as it is now, and an unfinished run that works in it.</p>
      <${Labelled} label="Name" note="optional; a named one is never pruned"
        ><input name="name"
      /><//>
    <//>`;
  return html`<section class="stack narrow">
    <div class="heading">
      <h1>Checkpoints</h1>
      <${Opens} label="Save now…" dialog=${save} />
    </div>
    <${Timeline} />
  </section>`;
}

export function Timeline({ run }) {
  const point = (checkpoint) =>
    html`<li key=${checkpoint.checkpointId}>
      <a
        class="row point"
        href="#/checkpoints/${checkpoint.checkpointId}"
        data-left=${checkpoint.status === "ROLLED_BACK"}
      >
        <span class="clip">
          <strong>${titleOf(checkpoint)}</strong> <span class="dim">${checkpoint.phase}</span>
          ${checkpoint.status === "ROLLED_BACK" && html` <span class="tag">rolled back</span>`}
        </span>
        <span class="dim clip">${!run && checkpoint.runTitle}</span>
        <span class="figure dim"><${When} at=${checkpoint.createdAt} /></span>
      </a>
    </li>`;
  return html`<${Paged}
    path="checkpoints"
    query=${{ run }}
    topic="checkpoints"
    size=${25}
    empty="There is no checkpoint yet."
    show=${(checkpoints) =>
      html`<ol class="card rows timeline">
        ${checkpoints.map(point)}
      </ol>`}
  />`;
}
