// The form that starts a run, with a field for each of the flow's inputs.

import { useEffect, useRef, useState } from "../vendor/preact.js";
import { post } from "../lib/api.js";
import { html } from "../lib/html.js";
import { useData } from "../lib/live.js";
import { Dialog, Labelled } from "../parts/dialog.js";

export function Start({ close }) {
  const { data: flows = [] } = useData("flows");
  const [flow, setFlow] = useState("");
  const [checked, setChecked] = useState(null);
  const [place, setPlace] = useState("");
  const inputs = checked?.flow === flow && checked.inputs;
  const first = useRef();
  useEffect(() => {
    if (inputs) first.current.form.elements[1].focus();
  }, [checked]);

  // Checking a Python flow imports it, so that waits until the person has finished typing.
  const check = async (flow) =>
    setChecked({ flow, inputs: await post("flows/validate", { flow }) });
  function pick(chosen) {
    setFlow(chosen);
    check(chosen).catch(() => {}); // "Next" says what is wrong
  }
  async function submit({ maxUsd, maxCalls, title, branch, base, ...values }) {
    if (!inputs) return check(flow).then(() => "stay");
    const texts = inputs
      .map(({ name }) => [name, values[`input ${name}`]])
      .filter(([, text]) => text);
    const limit = (text) => (text ? Number(text) : null);
    const body = {
      flow,
      texts: Object.fromEntries(texts),
      maxUsd: limit(maxUsd),
      maxCalls: limit(maxCalls),
      title: title || null,
      ...(place === "branch" ? { branch: branch || true, base: base || null } : { mode: place || null }),
    };
    location.hash = `#/runs/${(await post("runs", body)).id}`;
  }

  return html`<${Dialog}
    title="Start a run"
    verb=${inputs ? "Start" : "Next"}
    close=${close}
    submit=${submit}
  >
    <${Labelled} label="Flow" note="a name, a path or file.py:function">
      <input
        ref=${first}
        required
        value=${flow}
        autocapitalize="off"
        onInput=${(event) => setFlow(event.target.value)}
      />
    <//>
    ${
      inputs
        ? html`
            ${inputs.map((input) => html`<${Input} key="${flow} ${input.name}" input=${input} />`)}
            <${Placement} place=${place} choose=${setPlace} />
            <div class="pair">
              <${Labelled} label="Budget in dollars" note="optional"
                ><input name="maxUsd" type="number" min="0" step="any"
              /><//>
              <${Labelled} label="Most agent calls" note="optional"
                ><input name="maxCalls" type="number" min="0"
              /><//>
            </div>
          `
        : html`<div class="choices">
            ${flows.map(
              ({ name, description }) =>
                html`<button type="button" onClick=${() => pick(name)}>
                  ${name}<small class="dim">${description}</small>
                </button>`,
            )}
          </div>`
    }
  <//>`;
}

const PLACES = {
  "": "As the settings say",
  isolated: "In its own workspace, then merged",
  branch: "In its own workspace, then on a branch",
  inPlace: "In your checkout",
};

const Placement = ({ place, choose }) => html`
  <div class="pair">
    <${Labelled} label="Title" note="optional"><input name="title" /><//>
    <${Labelled} label="Where it works">
      <select value=${place} onChange=${(event) => choose(event.target.value)}>
        ${Object.entries(PLACES).map(([id, label]) => html`<option value=${id}>${label}</option>`)}
      </select>
    <//>
  </div>
  ${
    place === "branch" &&
    html`<div class="pair">
      <${Labelled} label="Branch name" note="optional"><input name="branch" /><//>
      <${Labelled} label="Base" note="by default HEAD"><input name="base" /><//>
    </div>`
  }
`;

function Input({ input: { name, type, required, description, default: usual } }) {
  const note = [description, type, !required && "optional"].filter(Boolean).join(" · ");
  const placeholder = usual == null || typeof usual === "string" ? usual : JSON.stringify(usual);
  return html`<${Labelled} label=${name} note=${note}>
    <textarea name="input ${name}" rows="1" required=${required} placeholder=${placeholder} />
  <//>`;
}
