// What a check adds to a finding: whether the base has it too, and which edit most likely caused it.
import { count, list, minBy, unique } from '../../core/index.js';
import type { FindingDraft, RuleId } from '../../measure/index.js';
import type { Difference } from './differences.js';

/** The lower the rank, the more severe the finding. */
export function severityRank({ severity }: FindingDraft): number {
  return ['error', 'warning', 'note'].indexOf(severity);
}

/** Marks a finding that the base has too, so that it fails no check. */
export function asExisting(finding: FindingDraft): FindingDraft {
  return { ...finding, severity: 'note', existing: true };
}

type DifferenceKind = Difference['kind'];

const LOST_INDEX_CAUSES: readonly DifferenceKind[] = [
  'vector-index',
  'statement',
  'policy',
  'parameter',
  'setting',
];
const STATEMENT_CAUSES: readonly DifferenceKind[] = ['statement', 'setting'];

/** The kinds of difference that can cause each rule's finding, likeliest first. For a rule that is not listed, any kind can. */
const LIKELY_CAUSES: Partial<Record<RuleId, readonly DifferenceKind[]>> = {
  'index-dropped': ['vector-index'],
  'predicate-not-restated': LOST_INDEX_CAUSES,
  'predicate-needs-custom-plan': LOST_INDEX_CAUSES,
  'operator-class-mismatch': LOST_INDEX_CAUSES,
  'index-expression-mismatch': LOST_INDEX_CAUSES,
  'order-not-indexable': ['statement', 'policy', 'vector-index'],
  'volatile-query-vector': STATEMENT_CAUSES,
  'filter-after-limit': STATEMENT_CAUSES,
  'unbounded-distance-sort': STATEMENT_CAUSES,
  'relaxed-order-unsorted': ['setting', 'statement'],
  'limit-exceeds-ef-search': ['fallback', 'setting', 'parameter', 'statement', 'vector-index'],
  'invalid-index': ['vector-index', 'index'],
  'scope-leak': ['fallback', 'policy', 'statement', 'setting'],
  'scope-removed': ['statement', 'setting'],
};

const MAX_EDITS_NAMED = 3;

/** Moves a finding to the line of the edit that most likely caused it, and adds a sentence that says what changed. */
export function attributeToChange(finding: FindingDraft, differences: readonly Difference[]): FindingDraft {
  const ordered = LIKELY_CAUSES[finding.rule]?.flatMap((kind) =>
    differences.filter((each) => each.kind === kind),
  );
  const specific = (ordered ?? differences).filter(({ kind }) => kind !== 'schema');
  const causes = specific.length > 0 ? specific : differences.filter(({ kind }) => kind === 'schema');
  const first = causes.find(({ position }) => position) ?? causes[0];
  if (!first) return finding;

  // A statement may be edited in several places. The finding points at the start of the offending clause, so the
  // nearest edit after that point is preferred to any edit before it.
  const { file, line, column = 0 } = finding.position ?? {};
  const distance = ({ position }: Difference) => {
    if (position?.file !== file || !position?.line || !line) return Infinity;
    const ahead = (position.line - line) * 1000 + (position.column ?? 0) - column;
    return ahead >= 0 ? ahead : 1e9 - ahead;
  };
  const likeliest = minBy(
    causes.filter(({ kind }) => kind === first.kind),
    distance,
  );
  const texts = unique([likeliest, ...causes].map(({ text }) => text));
  const more =
    texts.length > MAX_EDITS_NAMED ? [`makes ${count(texts.length - MAX_EDITS_NAMED, 'more edit')}`] : [];
  return {
    ...finding,
    message: `${finding.message} This change ${list([...texts.slice(0, MAX_EDITS_NAMED), ...more])}.`,
    position: likeliest.position ?? finding.position,
  };
}
