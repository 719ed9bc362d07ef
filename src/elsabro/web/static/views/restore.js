// Going back to a checkpoint, after a look at what that would do, and branching off from one.

import { useEffect, useMemo, useState } from "../vendor/preact.js";
import { post } from "../lib/api.js";
import { plural } from "../lib/format.js";
import { html } from "../lib/html.js";
import { Problem } from "../parts/basics.js";
import { Dialog, Labelled } from "../parts/dialog.js";
import { useSome } from "./difference.js";

const HALVES = [
  ["Files and the run", {}],
  ["Files only", { filesOnly: true }],
  ["The run only", { stateOnly: true }],
];

export function Restore({ checkpoint: { checkpointId, sessionId }, close, done }) {
  const path = `checkpoints/${checkpointId}/restore`;
  const [half, setHalf] = useState(HALVES[0][1]);
  const [everything, setEverything] = useState(false);
  const request = useMemo(
    () => ({ ...half, everything: everything && !half.stateOnly }),
    [half, everything],
  );
  const [preview, setPreview] = useState({});
  useEffect(() => {
    let wanted = true;
    post(path, { ...request, dryRun: true }).then(
      (plan) => wanted && setPreview({ request, plan }),
      (error) => wanted && setPreview({ request, error }),
    );
    return () => (wanted = false);
  }, [request]);
  const { plan, error } = preview.request === request ? preview : {};
  return html`<${Dialog}
    title="Restore this checkpoint?"
    verb="Restore"
    ready=${Boolean(plan)}
    close=${close}
    submit=${async () => done(await post(path, request))}
  >
    ${
      sessionId &&
      html`<div class="actions" role="radiogroup" aria-label="What to restore">
        ${HALVES.map(
          ([label, value]) =>
            html`<label class="check"
              ><input
                type="radio"
                name="half"
                checked=${value === half}
                onChange=${() => setHalf(value)}
              />${label}</label
            >`,
        )}
      </div>`
    }
    ${
      (request.everything || plan?.kept.length > 0) &&
      html`<label class="check"
        ><input
          type="checkbox"
          checked=${everything}
          onChange=${(event) => setEverything(event.target.checked)}
        />Also take back changes that the run did not make</label
      >`
    }
    <${Problem} error=${error} />
    ${plan ? html`<${Plan} plan=${plan} />` : !error && html`<p class="dim">Looking at what would change…</p>`}
  <//>`;
}

export function List({ title, items, tone = "" }) {
  const [some, more] = useSome(items, 12);
  if (!items.length) return null;
  return html`<section class="notice ${tone}">
    <h4>${title}</h4>
    <ul>
      ${some.map((item) => html`<li><code class="plain">${item}</code></li>`)}
    </ul>
    ${more}
  </section>`;
}

function Plan({ plan }) {
  const { files, checkout, kept, spared, notUndone, headMoved, sessionId } = plan;
  const [own, yours] = [files, checkout].map((delta) => Object.values(delta).flat());
  const list = (verb, items, tone) =>
    html`<${List} title="${verb} ${plural(items.length, "file")}" items=${items} tone=${tone} />`;
  return html`
    ${!own.length && !yours.length && html`<p>No file changes.</p>`}
    ${list("Changes back", files.changed, "warn")} ${list("Brings back", files.added, "good")}
    ${list("Deletes", files.removed, "bad")}
    ${own.join() !== yours.join() && list("In your checkout, changes", yours, "warn")}
    ${own.length > 0 && !yours.length && html`<p>These are files of the run's workspace. Your checkout does not change.</p>`}
    ${list("Keeps the changes of others in", kept)}
    ${list(
      "Leaves alone",
      spared.map(({ path, reason }) => `${path} (${reason})`),
    )}
    <${List} title="Cannot undo these destructive steps" items=${notUndone} tone="bad" />
    ${headMoved && html`<p class="notice warn">Git's HEAD has moved since. Commits stay as they are.</p>`}
    <p>
      ${sessionId && "The run goes back to this point and waits to be resumed. "} The present is
      saved first, so you can undo this.
    </p>
  `;
}

export const Restored = ({ result: { undoCheckpointId, sessionId, kept } }) =>
  html`<p class="notice good" role="status">
    <strong>Restored.</strong>
    ${kept.length > 0 && ` Changes that the run did not make were kept in ${plural(kept.length, "file")}.`}
    ${sessionId && html` <a href="#/runs/${sessionId}">The run</a> waits to be resumed.`}
    ${undoCheckpointId && html` To undo, restore <a href="#/checkpoints/${undoCheckpointId}">the moment before</a>.`}
  </p>`;

export const Fork = ({ checkpoint: { checkpointId }, close, done }) =>
  html`<${Dialog}
    title="Fork from this checkpoint"
    verb="Fork"
    close=${close}
    submit=${({ into }) => post(`checkpoints/${checkpointId}/fork`, { into: into || null }).then(done)}
  >
    <p>A new, independent run starts from this point, with its own copy of the files.</p>
    <${Labelled} label="Folder" note="new or empty; by default one beside the project"
      ><input name="into"
    /><//>
  <//>`;

export const Forked = ({ result: { directory, sessionId } }) =>
  html`<p class="notice good" role="status">
    <strong>Forked</strong> into <code>${directory}</code>.
    ${sessionId && html` Go on there with <code>elsabro resume ${sessionId}</code>.`}
  </p>`;
