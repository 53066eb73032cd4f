// Data from the server, as a component's state.

import { useEffect, useState } from "./vendor/hooks.js";

const REFRESH_MS = 3000;

/**
 * Calls `load` whenever `key` changes, and gives `{data, error, isLoading, retry}`.
 *
 * The last data stays while the next loads, but never beside an error. An answer that was overtaken is dropped.
 * With `refreshes`, it loads again every few seconds while the page is in sight. It waits `delayMs` before it asks.
 */
export function useRemote(key, load, { refreshes = false, delayMs = 0 } = {}) {
  const identity = JSON.stringify(key);
  const [result, setResult] = useState({});
  const [attempt, setAttempt] = useState(0);

  useEffect(() => {
    let isCurrent = true;
    let timer = setTimeout(ask, delayMs);

    async function ask() {
      const outcome = await load().then(
        (data) => ({ data }),
        (error) => ({ error }),
      );
      if (!isCurrent) return;
      setResult({ ...outcome, identity });
      if (refreshes) timer = setTimeout(askIfVisible, REFRESH_MS);
    }

    function askIfVisible() {
      if (document.hidden) timer = setTimeout(askIfVisible, REFRESH_MS);
      else ask();
    }

    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [identity, attempt]);

  return { ...result, isLoading: result.identity !== identity, retry: () => setAttempt(attempt + 1) };
}
