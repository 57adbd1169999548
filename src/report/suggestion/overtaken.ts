// Without productionRows the ranking is for the corpora, and a larger table may call for another candidate.
import { count, WORK_TIE_FACTOR, type Growth, type SuggestReport } from '../../core/index.js';

interface Outlook {
  readonly candidate: string;
  readonly rows: number;
  readonly work: number;
}

const ADVICE = 'Set productionRows in the config to rank for your size.';

/** A warning, where the top rung would choose another, or else the projection would. */
export function rankingWarning(
  ladder: readonly Growth[],
  { recommendation: { candidate: chosen }, productionRows }: SuggestReport,
): { text: string; isProjected: boolean } | undefined {
  if (productionRows !== null || chosen === null) return undefined;
  const standing = ladder.filter(passesAtLargestSize);

  const tops = standing.flatMap(({ candidate, measured }) =>
    measured.rungs.slice(-1).map((rung) => ({ candidate, ...rung })),
  );
  const onTop = rivalOf(chosen, tops);
  if (onTop) {
    const lead = tops.some(({ candidate }) => candidate === chosen) ? 'is less work than' : 'passes, unlike';
    const text = `At ${count(onTop.rows, 'row')}, ${onTop.candidate} ${lead} ${chosen}. ${ADVICE}`;
    return { text, isProjected: false };
  }

  const lasting = standing.flatMap(({ candidate, projected }) =>
    projected?.turns.every(({ breaks }) => !breaks) ? { candidate, ...projected } : [],
  );
  const beyond = rivalOf(chosen, lasting);
  if (!beyond) return undefined;
  const text = `By ${count(beyond.rows, 'row')}, ${beyond.candidate} is projected to be a better choice than ${chosen}. ${ADVICE}`;
  return { text, isProjected: true };
}

/** Whether it passed on the top rung. */
export function passesAtLargestSize({ measured }: Growth): boolean {
  return measured.rungs.at(-1)?.miss === null;
}

/** The first that ties for the least work, unless the chosen one does too. */
function rivalOf(chosen: string, outlooks: readonly Outlook[]): Outlook | undefined {
  const least = Math.min(...outlooks.map(({ work }) => work));
  const tied = outlooks.filter(({ work }) => work <= WORK_TIE_FACTOR * least);
  return tied.some(({ candidate }) => candidate === chosen) ? undefined : tied[0];
}
