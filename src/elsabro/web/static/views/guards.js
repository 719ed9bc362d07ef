// What protects all runs at once: circuit breakers, slots and fallbacks.

import { post } from "../lib/api.js";
import { duration, number, plural, words } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useData, useNow } from "../lib/live.js";
import { Empty, Problem, Status, When, useAction } from "../parts/basics.js";

const named = (name, note) =>
  html`<span><strong>${name}</strong> <span class="dim">${note}</span></span>`;

export function Guards() {
  const { data, error } = useData("guards", "guards", useNow(5));
  const action = useAction();
  if (!data) return html`<${Problem} error=${error} />`;
  const { circuits, bulkhead, fallbacks, waits } = data;
  const button = (label, path, body) =>
    html`<button class="small" onClick=${() => action.act(() => post(path, body))}>
      ${label}
    </button>`;

  const breaker = ([agent, { state, stats }]) =>
    html`<li class="row guard-row">
      ${named(agent, `${number(stats.totalFailures)} of ${plural(stats.totalCalls, "call")} failed`)}
      <span>${state !== "CLOSED" && button("Reset", "guards/reset", { agent })}</span>
      <${Status} of=${state} />
    </li>`;
  const slots = ([name, { active, limit, queued }]) =>
    html`<li class="row guard-row">
      ${named(name, queued > 0 && `${number(queued)} waiting`)}
      <meter aria-label=${name} value=${active} max=${limit} />
      <span class="figure">${active} of ${limit}</span>
    </li>`;
  const call = ({ runId, runTitle, node, agent, runningMs }) =>
    html`<li class="row guard-row">
      <span class="clip">
        <a href="#/runs/${runId}">${runTitle}</a> <span class="dim">${node} ${agent}</span>
      </span>
      <span class="figure dim">${duration(runningMs)}</span>
      ${button("Put its run first", `runs/${runId}/prioritize`)}
    </li>`;
  const fallback = ([strategy, count]) =>
    html`<li class="row guard-row">
      <span>${words(strategy)}</span><span class="figure">${plural(count, "time")}</span>
    </li>`;
  const all = ["All agents", { active: bulkhead.globalActive, limit: bulkhead.globalLimit }];

  return html`<div class="stack narrow">
    <h1>Guards</h1>
    <${Problem} error=${action.error} />
    ${Object.entries(waits).map(
      ([provider, { until, message }]) =>
        html`<p class="notice warn">
          Calls to <strong>${provider}</strong> go on <${When} at=${until} />: ${message}
        </p>`,
    )}
    <${Group}
      title="Circuit breakers"
      about="An open breaker refuses calls to an agent that keeps failing."
      rows=${Object.entries(circuits).map(breaker)}
      empty="No agent has been called."
    />
    <${Group}
      title="Slots"
      about="How many calls may run at once, over all runs."
      rows=${[all, ...Object.entries(bulkhead.partitions)].map(slots)}
    />
    <${Group} title="Running now" rows=${bulkhead.running.map(call)} empty="No agent is at work." />
    <${Group}
      title="Fallbacks"
      rows=${Object.entries(fallbacks.byStrategy).map(fallback)}
      empty="None has been needed."
    />
  </div>`;
}

const Group = ({ title, about, rows, empty }) =>
  html`<section class="stack tight" aria-label=${title}>
    <div>
      <h2>${title}</h2>
      <p class="dim">${about}</p>
    </div>
    ${
      rows.length
        ? html`<ul class="card rows">
            ${rows}
          </ul>`
        : html`<${Empty}>${empty}<//>`
    }
  </section>`;
