import { count, list, minBy, unique } from '../../core/index.js';
import type { FindingDraft, RuleId } from '../../measure/index.js';
import type { Difference } from './differences.js';

type Kind = Difference['kind'];

const OF_A_LOST_INDEX: readonly Kind[] = ['vector-index', 'statement', 'policy', 'parameter', 'setting'];
const OF_THE_TEXT: readonly Kind[] = ['statement', 'setting'];

/** What can bring a finding about, the likeliest first. For any other rule, every kind can. */
const SUSPECTS: Partial<Record<RuleId, readonly Kind[]>> = {
  'index-dropped': ['vector-index'],
  'predicate-not-restated': OF_A_LOST_INDEX,
  'predicate-needs-custom-plan': OF_A_LOST_INDEX,
  'operator-class-mismatch': OF_A_LOST_INDEX,
  'index-expression-mismatch': OF_A_LOST_INDEX,
  'order-not-indexable': ['statement', 'policy', 'vector-index'],
  'volatile-query-vector': OF_THE_TEXT,
  'filter-after-limit': OF_THE_TEXT,
  'unbounded-distance-sort': OF_THE_TEXT,
  'relaxed-order-unsorted': ['setting', 'statement'],
  'limit-exceeds-ef-search': ['fallback', 'setting', 'parameter', 'statement', 'vector-index'],
  'invalid-index': ['vector-index', 'index'],
  'scope-leak': ['fallback', 'policy', 'statement', 'setting'],
  'scope-removed': ['statement', 'setting'],
};

const MAX_NAMED = 3;

/** Moves a finding to the line of the change that most likely caused it, and says what changed. */
export function attributeToChange(fault: FindingDraft, differences: readonly Difference[]): FindingDraft {
  const ordered = SUSPECTS[fault.rule]?.flatMap((kind) => differences.filter((each) => each.kind === kind));
  const specific = (ordered ?? differences).filter(({ kind }) => kind !== 'schema');
  const suspects = specific.length > 0 ? specific : differences.filter(({ kind }) => kind === 'schema');
  const first = suspects.find(({ position }) => position) ?? suspects[0];
  if (!first) return fault;

  // A statement may be edited in several places. The clause at fault starts at the finding, and runs on from there.
  const remoteness = ({ position }: Difference) => {
    if (position?.file !== fault.file || !position?.line || !fault.line) return Infinity;
    const ahead = (position.line - fault.line) * 1000 + (position.column ?? 0) - (fault.column ?? 0);
    return ahead >= 0 ? ahead : 1e9 - ahead;
  };
  const culprit = minBy(
    suspects.filter(({ kind }) => kind === first.kind),
    remoteness,
  );
  const texts = unique([culprit, ...suspects].map(({ text }) => text));
  const more = texts.length > MAX_NAMED ? [`makes ${count(texts.length - MAX_NAMED, 'more edit')}`] : [];
  return {
    ...fault,
    message: `${fault.message} This change ${list([...texts.slice(0, MAX_NAMED), ...more])}.`,
    ...(culprit.position && { line: undefined, column: undefined, ...culprit.position }),
  };
}
