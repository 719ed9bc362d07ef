// Data that keeps itself up to date. One event stream names what has changed, for the whole tab.

import { useEffect, useLayoutEffect, useState } from "../vendor/preact.js";
import { get } from "./api.js";

const watchers = new Set();
let stream = null;
let streamed = "";

function tune() {
  // A browser allows six connections to a server, so hidden tabs must give theirs up.
  const wanted = document.hidden ? [] : [...watchers].map((watcher) => watcher.topic);
  const topics = [...new Set(wanted)].sort().join();
  if (topics === streamed) return;
  stream?.close();
  streamed = topics;
  if (!topics) return;
  stream = new EventSource(`/api/live?topics=${encodeURIComponent(topics)}`);
  stream.onmessage = ({ data }) => watchers.forEach((w) => w.topic === data && w.load());
  stream.onerror = () => watchers.forEach((w) => w.topic === "inbox" && w.load());
}

document.addEventListener("visibilitychange", tune);

/** `{data, error}` for `path`, fetched again whenever `topic` changes, if there is one. */
export function useData(path, topic = null, version = null) {
  const [result, setResult] = useState({});
  useLayoutEffect(() => {
    if (!path) return;
    let loading = false;
    let stale = false;
    let gone = false;
    async function load() {
      stale = true;
      if (loading) return;
      loading = true;
      while (stale && !gone) {
        stale = false;
        const began = performance.now();
        const news = await get(path).then(
          (data) => ({ data, error: null }),
          (error) => ({ error }),
        );
        if (!gone) setResult((old) => ({ ...old, ...news }));
        // The server gets as long a rest as it worked, so a busy run cannot swamp it.
        await new Promise((resolve) => setTimeout(resolve, performance.now() - began));
      }
      loading = false;
    }
    const watcher = { topic, load };
    if (topic) watchers.add(watcher);
    setTimeout(tune);
    load();
    return () => {
      gone = true;
      watchers.delete(watcher);
      setTimeout(tune);
    };
  }, [path, topic, version]);
  return result;
}

/** The time, anew every `seconds` and whenever the person comes back to the window. */
export function useNow(seconds) {
  const [now, setNow] = useState(Date.now());
  useEffect(() => {
    const tick = () => document.hidden || setNow(Date.now());
    const timer = setInterval(tick, seconds * 1000);
    addEventListener("focus", tick);
    return () => {
      clearInterval(timer);
      removeEventListener("focus", tick);
    };
  }, [seconds]);
  return now;
}
