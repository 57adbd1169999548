// A waiver in the config turns a rule's findings into notes, for one query or for all.
import { didYouMean, listChoices } from '../../core/index.js';
import type { Project, Waiver } from '../../project/index.js';
import { RULE_IDS, type RuleId } from './all.js';
import type { FindingDraft } from './rule.js';

const NEVER_WAIVED: readonly string[] = [
  'scope-leak',
  'filter-widened',
  'invalid-candidate',
  // A pull request that waived one of these could hide the fact that it did so.
  'bar-loosened',
  'waiver-added',
  'coverage-reduced',
] satisfies RuleId[];

/** Refuses a waiver that names an unknown rule or query, or a rule that can never be waived. */
export function checkWaivers({ waivers, queries, configError }: Project): void {
  const names = queries.map(({ name }) => name);
  for (const [index, { rule, query }] of waivers.entries()) {
    const refuse = (key: string, message: string, help: string) =>
      configError(['waive', index, key], message, help);
    if (NEVER_WAIVED.includes(rule.toLowerCase())) {
      throw refuse('rule', `${rule} can never be waived`, 'take this waiver out');
    }
    if (!RULE_IDS.some((id) => id === rule.toLowerCase())) {
      const help = didYouMean(rule, RULE_IDS) ?? 'docs/rules.md lists the rules';
      throw refuse('rule', `there is no rule ${rule}`, help);
    }
    if (query !== undefined && !names.includes(query)) {
      const help = didYouMean(query, names) ?? listChoices(names, 'query', 'queries');
      throw refuse('query', `there is no query named ${query}`, help);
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

/** A waived finding is still shown, as a note with the reason. */
export function applyWaiver(finding: FindingDraft, waivers: readonly Waiver[]): FindingDraft {
  const waiver = findWaiver(waivers, finding.rule, finding.query);
  return waiver ? { ...finding, severity: 'note', waived: waiver.reason } : finding;
}
