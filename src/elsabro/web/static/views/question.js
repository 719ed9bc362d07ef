// One question: all that it has to say, and the form that answers it.

import { useRef, useState } from "../vendor/preact.js";
import { post } from "../lib/api.js";
import { words } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useData, useNow } from "../lib/live.js";
import { Problem, When, useAction } from "../parts/basics.js";
import { Labelled } from "../parts/dialog.js";
import { Value } from "../parts/value.js";
import { Edits } from "./difference.js";

const STOPS = ["reject", "cancel", "abort", "stop"];
const TONES = {
  Warning: "notice warn",
  Errors: "notice bad",
  "Finished by a fallback": "notice warn",
  "Changed since this was asked": "notice warn",
};

export function Question({ asked, waiting }) {
  // Only a look at the one question finds the files that have changed since, and how it ended.
  const looked = useNow(30);
  const { data, error } = useData(`interrupts/${asked.id}`, null, waiting && looked);
  const [answered, setAnswered] = useState(null);
  const card = useRef();
  const question = answered ?? data ?? asked;
  const open = waiting && question.status === "pending";
  function onAnswer(result) {
    setAnswered(result);
    card.current.focus({ preventScroll: true });
  }
  return html`<article
    class="card question"
    ref=${card}
    tabindex="-1"
    data-open=${open}
    aria-label=${question.title}
  >
    <header>
      <p class="meta">
        <span class="tag">${words(question.type)}</span>
        <a href="#/runs/${question.runId}">${question.runTitle}</a>
        <span>${question.nodeId}</span>
        <span>asked <${When} at=${question.createdAt} /></span>
      </p>
      <h3 class="text">${question.title}</h3>
    </header>
    ${Object.entries(question.sections).map(
      ([heading, value]) =>
        html`<section key=${heading} class=${TONES[heading]}>
          ${heading && html`<h4>${heading}</h4>`}
          <${Value} of=${value} />
        </section>`,
    )}
    ${open && (question.sections.Files || question.workspace) && html`<${OnRequest} question=${question} />`}
    ${open && error?.code !== "OFFLINE" && html`<${Problem} error=${error} />`}
    ${open ? html`<${Form} question=${question} onAnswer=${onAnswer} />` : html`<${Outcome} question=${question} />`}
  </article>`;
}

function OnRequest({ question: { id, runId, workspace } }) {
  const [open, setOpen] = useState(false);
  return html`<details class="edits" onToggle=${(event) => setOpen(event.target.open)}>
    <summary>${workspace ? "This branch's edits" : "The run's edits"}</summary>
    ${open && html`<div class="stack tight"><${Edits} run=${runId} question=${id} /></div>`}
  </details>`;
}

const labelOf = (question, id) => question.options.find((option) => option.id === id)?.label;

function Form({ question, onAnswer }) {
  const form = useRef();
  const { act, busy, error } = useAction();
  const { options, expiresAt } = question;
  const fields = question.display.fields ?? [];

  function answer(option, click) {
    if (click?.detail > 1) return; // the rest of a double click, meant for what was here before
    if (!STOPS.includes(option) && !form.current.reportValidity()) return;
    const inputs = form.current.querySelectorAll("[name]");
    const values = [...inputs].map((i) => [i.name, i.type === "checkbox" ? i.checked : i.value]);
    const body = { option, fields: Object.fromEntries(values) };
    act(async () => onAnswer(await post(`interrupts/${question.id}/respond`, body)));
  }
  // Enter in a field sends an input, but never picks among other options.
  function onKeyDown({ key, target }) {
    if (key === "Enter" && target.matches("input") && labelOf(question, "submit")) answer("submit");
  }
  const suggested = options.find((option) => option.recommended);
  const main = suggested ?? (question.type !== "decision" && options[0]);
  const kind = (option) =>
    option.style === "danger"
      ? "danger"
      : option === main && !STOPS.includes(option.id)
        ? "primary"
        : "";
  const described = options.some((option) => option.description);

  return html`<form
    class="stack"
    ref=${form}
    onSubmit=${(event) => event.preventDefault()}
    onKeyDown=${onKeyDown}
  >
    ${fields.map((field) => html`<${Field} key=${field.id} field=${field} />`)}
    <${Problem} error=${error} />
    <div class=${described ? "choices" : "actions"}>
      ${options.map(
        (option) =>
          html`<button
            type="button"
            class=${kind(option)}
            aria-busy=${busy}
            onClick=${(click) => answer(option.id, click)}
          >
            <span>${option.label} ${option.recommended && html`<small>recommended</small>`}</span>
            ${option.description && html`<small class="text">${option.description}</small>`}
          </button>`,
      )}
    </div>
    ${
      expiresAt &&
      html`<p class="dim">
        Unless it is answered <${When} at=${expiresAt} />,${" "}
        ${question.default ? `“${labelOf(question, question.default)}” applies.` : "the run is cancelled."}
      </p>`
    }
  </form>`;
}

function Field({ field }) {
  const { id: name, type, required, label = name } = field;
  const given = { name, required, defaultValue: field.default };
  if (type === "boolean") {
    const checked = /^(true|yes)$/i.test(field.default);
    return html`<label class="check"
      ><input type="checkbox" name=${name} defaultChecked=${checked} />${label}</label
    >`;
  }
  const choice = (value) =>
    html`<option value=${value} defaultSelected=${value === field.default}>${value}</option>`;
  const controls = {
    secret: () => html`<input type="password" autocomplete="off" ...${given} />`,
    number: () => html`<input type="number" step="any" ...${given} />`,
    select: () =>
      html`<select name=${name} required=${required}>
        ${field.default == null && choice("")}${field.options.map(choice)}
      </select>`,
    text: () => html`<textarea rows="1" ...${given} />`,
  };
  const notes = [!required && "optional", type === "secret" && "kept encrypted until the run ends"];
  return html`<${Labelled} label=${label} note=${notes.filter(Boolean).join(", ")}
    >${controls[type ?? "text"]()}<//
  >`;
}

function Outcome({ question }) {
  const { status, timedOut, answeredBy, cancelReason, runId } = question;
  const label = labelOf(question, question.response);
  let text = `Closed: ${cancelReason}.`;
  if (status === "pending") text = "Closed.";
  else if (timedOut)
    text = `Nobody answered in time, so ${label ? `“${label}” applies` : "the run is cancelled"}.`;
  else if (status === "resolved") text = `Answered “${label}” by ${answeredBy}.`;
  return html`<p class="outcome" role="status">
    ${text} <a href="#/runs/${runId}">See the run</a>
  </p>`;
}
