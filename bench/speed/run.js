// One evaluation in a process of its own, so that its start is cold and its memory is its own.
import { json } from 'node:stream/consumers';
import { evaluate } from '../../dist/index.js';

const log = (message) => console.error(`[${Math.round(performance.now() / 1000)} s] ${message}`);
const { timings, candidates } = await evaluate({
  ...(await json(process.stdin)),
  onProgress: log,
  onNotice: log,
});
const { maxRSS, userCPUTime, systemCPUTime } = process.resourceUsage();
console.log(
  JSON.stringify({
    ...timings,
    cpuMs: (userCPUTime + systemCPUTime) / 1000,
    peakBytes: 1024 * maxRSS,
    graphMs: candidates[0].buildMs,
    indexBytes: candidates[0].indexBytes,
    verdicts: Object.fromEntries(candidates.map(({ name, verdict }) => [name, verdict])),
  }),
);
