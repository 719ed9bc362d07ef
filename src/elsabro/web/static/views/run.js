// One run: where it stands, what it has cost, its graph, and the details of any part.

import { useState } from "../vendor/preact.js";
import { post, withQuery } from "../lib/api.js";
import { cost, dollars, number, plural } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useData } from "../lib/live.js";
import { Elapsed, Message, Problem, Status, When, useAction } from "../parts/basics.js";
import { Dialog, Labelled, Opens } from "../parts/dialog.js";
import { Output } from "../parts/value.js";
import { Activity } from "./activity.js";
import { Timeline } from "./checkpoints.js";
import { Edits } from "./difference.js";
import { Graph } from "./graph.js";
import { Questions } from "./inbox.js";
import { Steps } from "./steps.js";
import { Transcript } from "./transcript.js";
import { notDone } from "./runs.js";
import { Workspace } from "./workspace.js";

export function Run({ id }) {
  const [box, setBox] = useState(null);
  const [topic, setTopic] = useState(null);
  const { data, error } = useData(withQuery(`runs/${id}/overview`, { box }), topic);
  if (!data) return html`<${Problem} error=${error} />`;
  const { run, graph, trouble } = data;
  const undone = notDone(run.incomplete, 50);
  if (!topic) setTopic(run.id); // the address may hold only the start of the id
  return html`<div class="stack">
    <${Heading} overview=${data} />
    <${Figures} overview=${data} />
    ${[error, run.error, trouble].map((each) => html`<${Problem} error=${each} />`)}
    ${run.reason && html`<p class="notice"><${Message} text=${run.reason} /></p>`}
    ${run.degraded.length > 0 && html`<p class="notice warn">Finished by a fallback: ${run.degraded.join(", ")}</p>`}
    ${undone && html`<p class="notice warn">${undone}</p>`}
    <${Workspace} run=${run} />
    <${Questions} run=${run.id} />
    ${
      run.outputs != null &&
      html`<section class="stack tight">
        <h2>Result</h2>
        <${Output} of=${run.outputs} />
      </section>`
    }
    <div class="split">
      <${Graph}
        graph=${graph}
        chosen=${box}
        choose=${(next) => setBox(next === box ? null : next)}
      />
      <${Details} overview=${data} box=${box} clear=${() => setBox(null)} />
    </div>
  </div>`;
}

function Heading({ overview: { run, resumable } }) {
  const { act, busy, error } = useAction();
  const cancel = (close) =>
    html`<${Dialog}
      title="Cancel this run?"
      verb="Cancel the run"
      kind="danger"
      close=${close}
      submit=${({ reason }) => post(`runs/${run.id}/cancel`, { reason })}
    >
      <p>Its agents and commands are stopped. The work that they did is kept.</p>
      <${Labelled} label="Reason" note="optional"><input name="reason" /><//>
    <//>`;
  const tell = (close) =>
    html`<${Dialog}
      title="Tell the agents something"
      verb="Send"
      close=${close}
      submit=${({ text, now }) => post(`runs/${run.id}/tell`, { text, now: Boolean(now) })}
    >
      <p>Running agents get it after their current tool call, and otherwise the next agent does.</p>
      <${Labelled} label="Message"><textarea name="text" required /><//>
      <label><input type="checkbox" name="now" /> Interrupt the running tool</label>
    <//>`;
  const over = ["COMPLETE", "CANCELLED"].includes(run.status);
  return html`
    <div class="heading">
      <div>
        <h1>${run.title} <${Status} of=${run.status} /></h1>
        <p class="meta">
          ${run.title !== run.flow && html`<span>${run.flow}</span>`}
          <code class="plain">${run.id}</code><span>started <${When} at=${run.createdAt} /></span>
        </p>
      </div>
      <div class="actions">
        ${
          resumable &&
          html`<button
            class="primary"
            aria-busy=${busy}
            onClick=${() => act(() => post(`runs/${run.id}/resume`))}
          >
            Resume
          </button>`
        }
        ${!over && html`<${Opens} label="Tell…" dialog=${tell} />`}
        ${!over && html`<${Opens} label="Cancel run…" dialog=${cancel} />`}
      </div>
    </div>
    <${Problem} error=${error} />
    <${Remarks} of=${run.remarks} />
  `;
}

const REMARKS = {
  question: "asked, and was told to make its best assumption",
  refused_write: "was refused a write by its own program",
  missing_tool: "did not get a tool that it names",
};

function Remarks({ of: remarks }) {
  const lead = ({ kind, node, agent }) =>
    kind in REMARKS ? `${node ?? agent} ${REMARKS[kind]}` : "No agent got your message";
  return (
    remarks.length > 0 &&
    html`<ul class="card" aria-label="Remarks">
      ${remarks.map((remark) => html`<li>${lead(remark)}: ${remark.text}</li>`)}
    </ul>`
  );
}

function Figures({ overview: { run, budget } }) {
  const { usage } = run;
  const unpriced =
    usage.unpricedCalls > 0 && `${plural(usage.unpricedCalls, "call")} without a price`;
  const elapsed = html`<${Elapsed}
    from=${run.createdAt}
    to=${run.status !== "ACTIVE" && run.updatedAt}
  />`;
  const figures = [
    [
      "Cost",
      usage.calls && usage.costUsd == null ? "Unknown" : cost(usage) || dollars(0),
      unpriced || (budget.maxUsd != null && `of ${dollars(budget.maxUsd)}`),
    ],
    [
      "Agent calls",
      number(usage.calls),
      budget.maxCalls != null && `of ${number(budget.maxCalls)}`,
    ],
    ["Tokens", number(usage.inputTokens + usage.outputTokens), `${number(usage.outputTokens)} out`],
    ["Time", elapsed],
  ];
  return html`<dl class="card figures">
    ${figures.map(
      ([name, value, note]) =>
        html`<div>
          <dt>${name}</dt>
          <dd>${value} <small>${note}</small></dd>
        </div>`,
    )}
  </dl>`;
}

function Details({ overview: { run, inputs, graph, transcript }, box, clear }) {
  const [tab, setTab] = useState("Steps");
  const part = { key: box, run: run.id, box };
  const tabs = {
    Steps: () => html`<${Steps} ...${part} />`,
    Activity: () => html`<${Activity} ...${part} />`,
    Transcript: transcript && (() => html`<${Transcript} ...${part} />`),
    Files: () => html`<${Edits} run=${run.id} />`,
    Checkpoints: () => html`<${Timeline} run=${run.id} />`,
    Inputs: Object.keys(inputs).length > 0 && (() => html`<${Output} of=${inputs} />`),
  };
  const filtered = box && !["Files", "Checkpoints", "Inputs"].includes(tab);
  return html`<section class="stack tight" aria-label="Details">
    <div class="tabs">
      ${Object.keys(tabs)
        .filter((name) => tabs[name])
        .map(
          (name) =>
            html`<button aria-pressed=${name === tab} onClick=${() => setTab(name)}>
              ${name}
            </button>`,
        )}
    </div>
    ${
      filtered &&
      html`<p class="heading">
        <span
          >Within <strong>${graph.boxes.find(({ id }) => id === box)?.label ?? box}</strong></span
        >
        <button class="small" onClick=${clear}>Show the whole run</button>
      </p>`
    }
    ${tabs[tab]()}
  </section>`;
}
