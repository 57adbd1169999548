// waiver-added: the pull request waives a rule that the base does not.
import type { FindingDraft } from '../../../measure/index.js';
import { positionOfKey } from '../../../project/index.js';
import type { ProjectChangeRule } from '../base.js';

export const waiverAdded: ProjectChangeRule = (base, head) =>
  head.waivers.flatMap(({ rule, query, reason }, index): FindingDraft | [] => {
    if (base.waivers.some((each) => each.rule === rule && (each.query ?? query) === query)) return [];
    const cause = `${rule} is now waived for ${query ?? 'every statement'}`;
    return {
      rule: 'waiver-added',
      severity: 'warning',
      query: query ?? null,
      cause,
      message: `${cause}, so it will no longer fail a check. The reason given is: ${reason}`,
      help: 'make sure that the reviewer agrees',
      position: positionOfKey(head, ['waive', index]),
    };
  });
