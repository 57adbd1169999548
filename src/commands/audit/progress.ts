// Keeps an audit's progress to a line every few seconds, since its rounds take milliseconds.

const INTERVAL_MS = 2000;

/** Returns a function that calls `report`, unless it did so a short while ago. */
export function throttled(report: () => void): () => void {
  let last = performance.now();
  return () => {
    if (performance.now() - last < INTERVAL_MS) return;
    last = performance.now();
    report();
  };
}
