// Where a run works, where its result is, and what was kept beside that.

import { html } from "../lib/html.js";
import { List } from "./restore.js";

const fact = (label, value) =>
  value && html`<span>${label} <code class="plain">${value}</code></span>`;

export const Workspace = ({ run: { workspace, kept } }) =>
  html`<section class="stack tight" aria-label="Workspace">
    <p class="meta">
      ${workspace.mode === "inPlace" ? html`<span>In your checkout</span>` : fact("Workspace", workspace.path)}
      ${fact("Result branch", workspace.branch)} ${fact("From", workspace.base?.slice(0, 12))}
    </p>
    ${kept.map(
      ({ folder, files = [], refs = [], notDeleted = [], reverted = [], replaced = [] }) => html`
        <${List} title="Files kept in ${folder}" items=${files} />
        <${List} title="Git work kept under these refs" items=${refs} />
        <${List} title="Files that it deleted and you still have" items=${notDeleted} />
        <${List} title="Your uncommitted edits that it took back, kept in ${folder}" items=${reverted} />
        <${List} title="Very large files that it replaced, kept in ${folder}" items=${replaced} />
      `,
    )}
  </section>`;
