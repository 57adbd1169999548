import { AdvisorError, INDEX_METHODS, PROPOSED_METHOD } from '../../core/index.js';
import {
  baseline,
  classifyChanges,
  parseCandidate,
  type Candidate,
  type Project,
} from '../../project/index.js';
import type { Design, IndexLayout, ScanMode } from './design.js';
import { designDdl } from './indexes.js';
import { textOfParts, type CandidatePart } from './parts.js';
import { efSearchOf, settingParts, settingsFor, type ScanSetting } from './scan.js';
import { statementFor } from './statement.js';
import type { DesignInputs } from './target.js';

/** A design, written out for one project. */
export interface Proposal {
  readonly design: Design;
  readonly candidate: Candidate;
}

const LAYOUT_NAMES: Record<IndexLayout['kind'], string> = {
  'as-is': '',
  btree: 'btree',
  reindex: 'reindex',
  global: PROPOSED_METHOD.name,
  partial: `partial-${PROPOSED_METHOD.name}`,
  tiered: 'tiered',
  list: 'list-partitions',
  hash: 'hash-partitions',
};
const MODE_NAMES: Record<ScanMode, string> = {
  relaxed: 'relaxed-scan',
  strict: 'strict-scan',
  exact: 'exact',
  fallback: 'fallback',
  'one-pass': '',
};
const SETTING_NAMES: Partial<Record<string, string>> = {
  ...Object.fromEntries(INDEX_METHODS.map(({ width }) => [width.setting, width.shortName])),
  [PROPOSED_METHOD.iteration.budget.rows]: 'budget',
};

/** Undefined where the design cannot be written for these statements, changes nothing, or is not allowed. */
export function propose(design: Design, brief: DesignInputs): Proposal | undefined {
  const { project, targets } = brief;
  const efSearch = efSearchOf(design, targets);
  const ddl = targets.map((target) => designDdl(design, target, brief));
  const statements = targets.map((target) => statementFor(design, target, efSearch));
  if (!ddl.some(Boolean) || statements.includes(undefined)) return undefined;

  const settings = settingsFor(design, targets);
  const parts = [...ddl, settings.flatMap((setting) => settingParts(setting, brief)), ...statements].flatMap(
    (each) => each ?? [],
  );
  const candidate = candidateFromParts(nameOf(design, settings), parts, project);
  return candidate && { design, candidate };
}

/** Undefined where there is nothing in the parts, or `allow` rules them out. */
export function candidateFromParts(
  name: string,
  parts: readonly CandidatePart[],
  { queries, allow }: Project,
): Candidate | undefined {
  if (parts.length === 0) return undefined;
  const source = { file: `${name}.sql`, text: textOfParts(parts) };
  try {
    const candidate = parseCandidate(name, source, queries);
    return classifyChanges(candidate).every((change) => allow.includes(change)) ? candidate : undefined;
  } catch (error) {
    if (!(error instanceof AdvisorError)) throw error;
    return { ...baseline, name, source, problem: error };
  }
}

function nameOf({ layout, graph, mode }: Design, settings: readonly ScanSetting[]): string {
  const words = [
    graph === 'plain' ? '' : graph,
    LAYOUT_NAMES[layout.kind],
    'minRows' in layout ? String(layout.minRows) : '',
    layout.kind === 'tiered' && layout.keepsGlobal ? 'with-global' : '',
    MODE_NAMES[mode],
    ...settings.map(({ name, value }) => (SETTING_NAMES[name] ? `${SETTING_NAMES[name]}-${value}` : '')),
  ];
  return words.filter(Boolean).join('-') || 'lint-fixes';
}
