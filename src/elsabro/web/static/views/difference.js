// How files and state differ between two moments.

import { diffWordsWithSpace, parsePatch } from "../vendor/diff.js";
import { useState } from "../vendor/preact.js";
import { withQuery } from "../lib/api.js";
import { number, words } from "../lib/format.js";
import { html } from "../lib/html.js";
import { useData } from "../lib/live.js";
import { Empty, Problem } from "../parts/basics.js";
import { Output } from "../parts/value.js";

const KINDS = ["changed", "added", "removed"];
const OPEN_AT_FIRST = 5;
const SIGNS = { "+": "good", "-": "bad" };

/** The first `size` items, and a button for more. */
export function useSome(items, size) {
  const [count, setCount] = useState(size);
  const left = items.length - count;
  const more =
    left > 0 &&
    html`<button type="button" class="small more" onClick=${() => setCount(count * 4)}>
      ${number(left)} more
    </button>`;
  return [items.slice(0, count), more];
}

/** What a run has changed, or the parallel branch in which `question` was asked. */
export function Edits({ run, question }) {
  const { data, error } = useData(withQuery(`runs/${run}/diff`, { question }), "checkpoints");
  const [files, more] = useSome(data?.files ?? [], 100);
  if (!data) return html`<${Problem} error=${error} />`;
  if (!files.length) return html`<${Empty}>No file has changed.<//>`;
  const change = (file, i) =>
    html`<${Change}
      key=${file.path}
      kind=${file.status}
      name=${file.oldPath ? `${file.oldPath} → ${file.path}` : file.path}
      glimpse=${`+${number(file.added)} −${number(file.removed)}`}
      open=${i < OPEN_AT_FIRST}
    >
      <${Hunks} patch=${file} />
    <//>`;
  return html`${files.map(change)} ${more}`;
}

export function Difference({ from, to, parts = ["state", "graph", "execution"] }) {
  const { data, error } = useData(withQuery(`checkpoints/${from}/diff`, { to }));
  const files = KINDS.flatMap((kind) => data?.files[kind].map((path) => ({ kind, path })) ?? []);
  const values = parts.flatMap((part) =>
    KINDS.flatMap((kind) =>
      Object.entries(data?.[part][kind] ?? {}).map(([name, value]) => ({
        kind,
        name,
        value,
      })),
    ),
  );
  const [someFiles, moreFiles] = useSome(files, 100);
  const [someValues, moreValues] = useSome(values, 50);
  if (!data) return html`<${Problem} error=${error} />`;
  return html`
    ${!files.length && html`<${Empty}>The files are the same.<//>`}
    ${someFiles.map(
      ({ kind, path }, i) =>
        html`<${Change} key=${path} kind=${kind} name=${path} open=${i < OPEN_AT_FIRST}>
          <${Patch} source=${withQuery(`checkpoints/${from}/patch`, { to, path })} />
        <//>`,
    )}
    ${moreFiles} ${values.length > 0 && html`<h3>State</h3>`}
    <div class="card rows" hidden=${!values.length}>
      ${someValues.map(
        ({ kind, name, value }) =>
          html`<${Change} kind=${kind} name=${name} glimpse=${glimpse(kind, value)}
            ><${Output} of=${value}
          /><//>`,
      )}
    </div>
    ${moreValues}
  `;
}

function brief(value) {
  const text = value?.id && value.status ? words(`${value.status}`) : JSON.stringify(value); // a node
  return text.length > 80 ? `${text.slice(0, 80)}…` : text;
}
const glimpse = (kind, value) =>
  kind === "changed" ? `${brief(value.from)} → ${brief(value.to)}` : brief(value);

function Change({ kind, name, glimpse, children, open: atFirst = false }) {
  const [open, setOpen] = useState(atFirst);
  return html`<details
    class="card change"
    open=${open}
    onToggle=${(event) => setOpen(event.target.open)}
  >
    <summary class="row">
      <span class="kind ${{ added: "good", removed: "bad", deleted: "bad" }[kind] ?? "warn"}">${kind}</span>
      <code class="plain">${name}</code>
      <span class="dim clip">${glimpse}</span>
    </summary>
    ${open && children}
  </details>`;
}

/** What a patch says in words, such as a change of mode, and its hunks. */
function read({ path, text }) {
  const headers = [`--- a/${path}\n`, "--- /dev/null\n", `+++ b/${path}\n`, "+++ /dev/null\n"];
  for (const header of headers) if (text.startsWith(header)) text = text.slice(header.length);
  const at = text.search(/^@@ /m);
  if (at < 0) return { remark: text || "It is empty.", hunks: [] };
  return { remark: text.slice(0, at), hunks: parsePatch(text.slice(at))[0].hunks };
}

function Patch({ source }) {
  const { data, error } = useData(source);
  return html`<${Problem} error=${error} /> ${data && html`<${Hunks} patch=${data} />`}`;
}

function Hunks({ patch }) {
  const { remark, hunks } = read(patch);
  const [lines, more] = useSome(hunks.flatMap(linesOf), 500);
  return html`
    ${remark && html`<p class="output">${remark}</p>`}
    <div class="patch">${lines.map((line) => html`<${Line} line=${line} />`)}${more}</div>
  `;
}

function linesOf({ oldStart, newStart, lines }) {
  let [before, after] = [oldStart, newStart];
  const numbered = lines.map((line) => {
    const sign = line[0];
    const text = line.slice(1).replace(/\r$/, "␍");
    return {
      sign,
      text,
      before: " -".includes(sign) && before++,
      after: " +".includes(sign) && after++,
    };
  });
  // Where as many lines come as go, each is taken for an edit of its counterpart.
  for (const { index, 1: gone, 2: come } of numbered
    .map((line) => line.sign)
    .join("")
    .matchAll(/(-+)(\+*)/g)) {
    for (let i = index; gone.length === come.length && i < index + gone.length; i++) {
      numbered[i].twin = numbered[i + gone.length].text;
      numbered[i + gone.length].twin = numbered[i].text;
    }
  }
  return [{ sign: "", text: "" }, ...numbered];
}

const word = ({ added, value }) => html`<${added ? "mark" : "span"}>${value}<//>`;

function Line({ line: { sign, text, twin, before, after } }) {
  if (!sign) return html`<hr />`;
  const parts = twin != null && text.length + twin.length < 1000 && diffWordsWithSpace(twin, text);
  const marked = parts && parts.filter((part) => !part.removed);
  return html`<div class="line ${SIGNS[sign] ?? ""}">
    <span>${before}</span><span>${after}</span><span>${sign}</span>
    <span class="text"> ${marked ? marked.map(word) : text} </span>
  </div>`;
}
