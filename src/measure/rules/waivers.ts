import { didYouMean, list } from '../../core/index.js';
import type { Project, Waiver } from '../../project/index.js';
import { RULE_IDS, type FindingDraft, type RuleId } from './rule.js';

const NEVER_WAIVED: readonly string[] = [
  'scope-leak',
  'filter-widened',
  'invalid-candidate',
  // A waiver of one of these could hide its own arrival.
  'bar-loosened',
  'waiver-added',
  'coverage-reduced',
] satisfies RuleId[];

export function checkWaivers({ waivers, queries, configError }: Project): void {
  const names = queries.map(({ name }) => name);
  for (const [index, { rule, query }] of waivers.entries()) {
    const refuse = (key: string, message: string, help: string) =>
      configError(['waive', index, key], message, help);
    if (NEVER_WAIVED.includes(rule.toLowerCase())) {
      throw refuse('rule', `${rule} can never be waived`, 'take this waiver out');
    }
    if (!RULE_IDS.some((id) => id === rule.toLowerCase())) {
      throw refuse(
        'rule',
        `there is no rule ${rule}`,
        didYouMean(rule, RULE_IDS) ?? 'docs/rules.md lists them',
      );
    }
    if (query !== undefined && !names.includes(query)) {
      throw refuse(
        'query',
        `there is no query named ${query}`,
        didYouMean(query, names) ?? `the config has ${list(names)}`,
      );
    }
  }
}

export function findWaiver(
  waivers: readonly Waiver[],
  rule: RuleId,
  query: string | null,
): Waiver | undefined {
  return waivers.find((each) => each.rule.toLowerCase() === rule && (each.query ?? query) === query);
}

/** A waived fault is still shown, as a note with the reason. */
export function applyWaiver(fault: FindingDraft, waivers: readonly Waiver[]): FindingDraft {
  const waiver = findWaiver(waivers, fault.rule, fault.query);
  return waiver ? { ...fault, severity: 'note', waived: waiver.reason } : fault;
}
